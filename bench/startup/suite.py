"""A model of Llama 3.1 8B's shapes, built and loaded with and without Trimtab."""

from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING

from bench.plots import PEER_COLORS, TRIMTAB_COLOR, Plot, draw_ratio_bars
from bench.results import CaseResult, Results
from bench.startup import cases
from bench.startup.cases import DEFERRED, PLAIN, RUN, SKIP, SYMBOLS
from bench.suite import Suite
from bench.tables import Table, case_title, ratio_text, summary_text
from bench.targets import Verdict, judge_ratio

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIB = 2**20
_BUILDS = {"seconds": "first", "second": "second"}
_SPEED_UPS = [
    (RUN, "seconds", "first construction", 10),
    (RUN, "second", "second construction", 15),
    (SYMBOLS, "seconds", "first construction, without the adapter", 10),
    (SYMBOLS, "second", "second construction, without the adapter", 15),
    (DEFERRED, "seconds", "construction under deferred_init", 100),
    (SKIP, "seconds", "construction under skip_init", 100),
]
_COLORS = {
    RUN: TRIMTAB_COLOR,
    SYMBOLS: PEER_COLORS[3],
    DEFERRED: PEER_COLORS[1],
    SKIP: PEER_COLORS[2],
}


def _constructions(results: Results) -> Results:
    return {name: results[name] for name in (cases.PYTHON, cases.CPP) if name in results}


def _construction_row(result: CaseResult, who: str) -> list[str]:
    row = [who]
    for metric in _BUILDS:
        row.append(summary_text(result.series(who, metric), digits=3))
        row.append(ratio_text(result.ratios(metric, PLAIN, who), digits=1))
    return [*row, summary_text(result.series(who, "memory"), _MIB, 0)]


def tables(results: Results) -> Iterator[Table]:
    for name, result in _constructions(results).items():
        header = ["contender", "first, s", "speed-up", "second, s", "speed-up", "peak RSS, MiB"]
        rows = [_construction_row(result, who) for who in result.samples]
        yield Table(case_title(name, result), header, rows)
    if load := results.get(cases.LOAD):
        header = ["contender", "construction, s", "load, s", "both, s", "peak RSS, MiB"]
        rows = [
            [who]
            + [summary_text(load.series(who, part)) for part in ("construct", "load", "seconds")]
            + [summary_text(load.series(who, "memory"), _MIB, 0)]
            for who in load.samples
        ]
        yield Table(case_title(cases.LOAD, load), header, rows)
    if tiny := results.get(cases.TINY):
        rows = [
            [who, *(summary_text(tiny.series(who, draw), 1e-9, 0) for draw in cases.DRAWS)]
            for who in tiny.samples
        ]
        header = ["contender", *(f"{draw}, ns a call" for draw in cases.DRAWS)]
        yield Table(case_title(cases.TINY, tiny), header, rows)


def _judge_construction(name: str, result: CaseResult) -> Iterator[Verdict]:
    for who, metric, subject, least in _SPEED_UPS:
        if ratios := result.ratios(metric, PLAIN, who):
            target = f"{subject}: {least} times as fast"
            yield Verdict(name, target, ratio_text(ratios, digits=1), median(ratios) >= least)
    builders = [who for who in result.samples if who != cases.WRITE]
    if len(builders) > 1:
        draws = {draw for who in builders for draw in result.series(who, "next_draw")}
        same = len(draws) == 1
        yield Verdict(name, "the generator's next draw", "same" if same else "differs", same)


def verdicts(results: Results) -> Iterator[Verdict]:
    for name, result in _constructions(results).items():
        yield from _judge_construction(name, result)
    if load := results.get(cases.LOAD):
        for ours, meta in ((DEFERRED, cases.META), (cases.DEFERRED_RUN, cases.META_RUN)):
            for metric, target, limit in (
                ("seconds", "time within 1.2 times", 1.2),
                ("memory", "no more peak memory", 1.0),
            ):
                yield from judge_ratio(cases.LOAD, target, load, metric, ours, [meta], limit)
    if tiny := results.get(cases.TINY):
        for draw in cases.DRAWS:
            yield from judge_ratio(cases.TINY, f"{draw} within 3%", tiny, draw, RUN, [PLAIN], 1.03)


def _draw(results: Results, figure: "Figure") -> None:
    groups = {
        f"{name}\n{build}": {who: result.ratios(metric, PLAIN, who) for who in _COLORS}
        for name, result in _constructions(results).items()
        for metric, build in _BUILDS.items()
    }
    axes = figure.add_subplot(ylabel="times as fast as plain", yscale="log")
    draw_ratio_bars(axes, groups, _COLORS)
    figure.suptitle("Higher is better. Bars: median of paired rounds. Lines: range.")


# One round, since plain takes minutes and the ratios are far larger than the noise.
SUITE = Suite(
    cases.CASES, tables, verdicts, Plot("Speed-up of construction", _draw, (9, 4.5)), rounds=1
)
