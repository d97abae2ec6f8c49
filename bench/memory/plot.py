"""Time and memory of every contender on every workload, relative to glibc."""

from typing import TYPE_CHECKING

from bench.memory.catalog import WORKLOADS
from bench.memory.contenders import GLIBC, MIMALLOC, TORCH_THP, TRIMTAB
from bench.plots import TRIMTAB_COLOR, Plot, draw_ratio_bars
from bench.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = {
    "glibc-tuned": "#8c8c8c",
    TORCH_THP: "#c9c9c9",
    "jemalloc": "#a6cee3",
    "jemalloc-tuned": "#4f94c4",
    "tcmalloc": "#8fcb9b",
    MIMALLOC: "#c2a5cf",
    TRIMTAB: TRIMTAB_COLOR,
}


def _draw(results: Results, figure: "Figure") -> None:
    for row, (metric, label) in enumerate((("seconds", "time"), ("memory", "peak memory"))):
        groups = {
            case.name: {name: result.ratios(metric, name, GLIBC) for name in _COLORS}
            for case in WORKLOADS
            if (result := results.get(case.name))
        }
        axes = figure.add_subplot(2, 1, row + 1, ylabel=f"{label} / glibc's")
        draw_ratio_bars(axes, groups, _COLORS)
    figure.suptitle("Lower is better. Bars: median of paired rounds. Lines: range. Dashes: glibc.")


PLOT = Plot("Time and memory of each contender, relative to glibc", _draw)
