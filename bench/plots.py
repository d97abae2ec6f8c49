"""A suite's plot, and the two kinds of panel that plots are made of.

Matplotlib loads NumPy, whose pages and threads must stay out of the measurements. So only
`Plot.save` imports it, and every other module names its types under `TYPE_CHECKING`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from bench.results import CaseResult, Results

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TRIMTAB_COLOR = "#d95f02"
PEER_COLORS = ("#8c8c8c", "#4f94c4", "#8fcb9b", "#c2a5cf", "#a6cee3", "#c9c9c9")
_GROUP_WIDTH = 0.84


@dataclass(frozen=True)
class Plot:
    caption: str
    draw: Callable[[Results, Figure], None]  # Adds panels, with a label on each contender's marks.
    inches: tuple[float, float] = (11, 6.5)

    def save(self, results: Results, path: Path) -> bool:
        """Writes the plot with one legend, or returns False if nothing was drawn."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=self.inches, layout="constrained")
        self.draw(results, figure)
        if not any(axes.has_data() for axes in figure.axes):
            return False
        legend: dict[str, Artist] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            legend.update(zip(labels, handles, strict=True))
            axes.set_axisbelow(True)
            axes.grid(axis="y", color="#e6e6e6")
            axes.spines[["top", "right"]].set_visible(False)
        if legend:
            figure.legend(
                legend.values(),
                legend,
                loc="outside lower center",
                ncols=len(legend),
                frameon=False,
            )
        figure.savefig(path, dpi=100)
        return True


def draw_ratio_bars(
    axes: Axes, groups: Mapping[str, Mapping[str, list[float]]], colors: Mapping[str, str]
) -> None:
    """`groups[label][contender]` are paired ratios. A bar is their median, a line their range."""
    shown = {label: group for label, group in groups.items() if any(group.values())}
    width = _GROUP_WIDTH / len(colors)
    for place, group in enumerate(shown.values()):
        present = [name for name in colors if group.get(name)]
        for slot, name in enumerate(present):
            x = place + (slot - (len(present) - 1) / 2) * width
            axes.bar(x, median(group[name]), width, color=colors[name], label=name)
            axes.vlines(x, min(group[name]), max(group[name]), color="black", linewidth=0.8)
    if shown:
        axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_xticks(range(len(shown)), list(shown))


def draw_curves(
    axes: Axes, result: CaseResult, metrics: Mapping[int, str], colors: Mapping[str, str]
) -> None:
    """Each contender's median of `metrics[x]` against x, on logarithmic axes, with the range."""
    for name, color in colors.items():
        if points := {x: each for x in metrics if (each := result.series(name, metrics[x]))}:
            low = [min(each) for each in points.values()]
            high = [max(each) for each in points.values()]
            middle = [median(each) for each in points.values()]
            axes.plot(list(points), middle, color=color, marker=".", label=name)
            axes.fill_between(list(points), low, high, color=color, alpha=0.2, linewidth=0)
            axes.set_xscale("log", base=2)
            axes.set_yscale("log")
