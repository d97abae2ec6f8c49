"""Time and CPU time in every case, relative to the case's first contender."""

from typing import TYPE_CHECKING

from bench.plots import PEER_COLORS, TRIMTAB_COLOR, Plot, draw_ratio_bars
from bench.results import Results
from bench.threads.cases import NO_THREADS, ONE_THREAD, PLAIN, TRIMTAB
from bench.threads.catalog import ALONE, EYES, TWO_JOBS, WAITS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = {ONE_THREAD: PEER_COLORS[1], NO_THREADS: PEER_COLORS[0], TRIMTAB: TRIMTAB_COLOR}
_COLUMNS = ((PLAIN, [*EYES, *WAITS, TWO_JOBS]), (NO_THREADS, ALONE))


def _draw(results: Results, figure: "Figure") -> None:
    grid = figure.add_gridspec(2, len(_COLUMNS))
    for row, (metric, label) in enumerate((("seconds", "time"), ("cpu", "CPU time"))):
        for column, (baseline, cases) in enumerate(_COLUMNS):
            colors = {name: _COLORS[name] for name in cases[-1].contenders if name != baseline}
            groups = {
                case.name: {name: result.ratios(metric, name, baseline) for name in colors}
                for case in cases
                if (result := results.get(case.name))
            }
            axes = figure.add_subplot(grid[row, column], ylabel=f"{label} / {baseline}")
            draw_ratio_bars(axes, groups, colors)
            axes.tick_params(axis="x", labelrotation=60)
    figure.suptitle("Lower is better. Bars: median of paired rounds. Lines: range.")


PLOT = Plot("Time and CPU time, relative to plain and to `--no-threads`", _draw, inches=(11, 7.5))
