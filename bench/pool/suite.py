"""The pool against OpenMP, oneTBB and pthreadpool, in time and in CPU time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bench.plots import PEER_COLORS, TRIMTAB_COLOR, Plot, draw_ratio_bars
from bench.pool.cases import CONTENDERS, LOOPS, OURS, PEERS
from bench.results import Results
from bench.suite import Case, Suite
from bench.tables import Table, case_title, summary_text
from bench.targets import Verdict, judge_ratio

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 1.03  # The margin of Trimtab's other targets for "no slower".
MICROSECOND = 1e-6
# A machine's speed drifts within seconds, so many short runs compare better than a few long ones.
REPEATS = 3
COLORS = {
    **dict(zip(PEERS, PEER_COLORS, strict=False)),
    **dict(zip(OURS, (TRIMTAB_COLOR, "#f2b07c"), strict=True)),
}


def table(title: str, results: Results, metric: str) -> Table:
    rows = [
        [case_title(name, result)]
        + [summary_text(result.series(who, metric), MICROSECOND, 3) for who in CONTENDERS]
        for name, result in results.items()
    ]
    return Table(title, ["loop", *CONTENDERS], rows)


def tables(results: Results) -> Iterator[Table]:
    yield table("Time of a step, µs", results, "seconds")
    yield table("CPU time of a step, µs", results, "cpu")
    paused = {name: result for name, result in results.items() if LOOPS[name].pause_microseconds}
    yield table("Time without the pause, µs", paused, "in_loop")


def verdicts(results: Results) -> Iterator[Verdict]:
    for name, result in results.items():
        level = f"time at most {LEVEL} x the best peer's"
        yield from judge_ratio(name, level, result, "seconds", "trimtab", PEERS, LEVEL)
        ahead = "CPU time below the best peer's"
        yield from judge_ratio(name, ahead, result, "cpu", "trimtab", PEERS, 1.0)


def draw(results: Results, figure: Figure) -> None:
    for place, (metric, label) in enumerate([("seconds", "time"), ("cpu", "CPU time")], start=1):
        axes = figure.add_subplot(2, 1, place)
        groups = {
            name.replace("-", "\n"): {who: result.ratios(metric, who, "serial") for who in COLORS}
            for name, result in results.items()
        }
        draw_ratio_bars(axes, groups, COLORS)
        axes.set_ylim(0, 2.5)
        axes.set_ylabel(f"{label} / one thread's")


SUITE = Suite(
    [Case(name, CONTENDERS, loop.measure, REPEATS) for name, loop in LOOPS.items()],
    tables,
    verdicts,
    Plot("Time and CPU time against one thread's; lower is better, and bars are cut at 2.5", draw),
    rounds=6,
)
