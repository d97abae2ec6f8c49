"""Time and memory of every contender on every workload, relative to glibc."""

from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.catalog import WORKLOADS
from bench.contenders import GLIBC, MIMALLOC, TORCH_THP, TRIMTAB
from bench.results import Results
from bench.stats import paired_ratios

_COLORS = {
    "glibc-tuned": "#8c8c8c",
    TORCH_THP: "#c9c9c9",
    "jemalloc": "#a6cee3",
    "jemalloc-tuned": "#4f94c4",
    "tcmalloc": "#8fcb9b",
    MIMALLOC: "#c2a5cf",
    TRIMTAB: "#d95f02",
}
_GROUP_WIDTH = 0.84


def _draw_panel(axes: Axes, results: Results, names: list[str], metric: str) -> None:
    width = _GROUP_WIDTH / len(names)
    for group, result in enumerate(results.values()):
        present = [name for name in names if name in result.samples]
        for slot, name in enumerate(present):
            ratios = paired_ratios(result.series(name, metric), result.series(GLIBC, metric))
            x = group + (slot - (len(present) - 1) / 2) * width
            axes.bar(x, median(ratios), width, color=_COLORS[name])
            axes.vlines(x, min(ratios), max(ratios), color="black", linewidth=0.8)
    axes.axhline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_xticks(range(len(results)), list(results))
    axes.set_axisbelow(True)
    axes.grid(axis="y", color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> bool:
    """Writes the plot, or returns False if no workload ran under both glibc and another."""
    shown = {
        case.name: result
        for case in WORKLOADS
        if (result := results.get(case.name)) and GLIBC in result.samples
    }
    names = [name for name in _COLORS if any(name in result.samples for result in shown.values())]
    if not names:
        return False
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    for row, (metric, label) in enumerate((("seconds", "time"), ("memory", "peak memory"))):
        axes = figure.add_subplot(2, 1, row + 1, ylabel=f"{label} / glibc's")
        _draw_panel(axes, shown, names, metric)
    figure.suptitle("Lower is better. Bars: median of paired rounds. Lines: range. Dashes: glibc.")
    handles = [Patch(color=_COLORS[name], label=name) for name in names]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=100)
    return True
