"""The fills' tables, targets and plot."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import TYPE_CHECKING

from bench.fills.cases import CASES, LIBRARIES, OPERATIONS, PEERS, SIZES
from bench.plots import PEER_COLORS, TRIMTAB_COLOR, Plot, draw_curves
from bench.results import CaseResult, Results
from bench.suite import Suite
from bench.tables import Table, case_title, ratio_text, size_text, summary_text
from bench.targets import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIMIT = 1.10
# Leaving a cache is a step for everyone. A cliff is a step this much steeper than the steepest in
# the curve of the best peer at each size.
_CLIFF = 1.25
_COLORS = dict(zip(PEERS, PEER_COLORS, strict=False)) | {"trimtab": TRIMTAB_COLOR}


def _against_best(result: CaseResult, ours: str, metric: str, peers: list[str]) -> list[float]:
    ratios = [each for peer in peers if (each := result.ratios(metric, ours, peer))]
    return max(ratios, key=median, default=[])


def _operations(results: Results) -> Iterator[tuple[str, CaseResult]]:
    return ((name, results[name]) for name in OPERATIONS if name in results)


def _size_row(result: CaseResult, size: int) -> list[str]:
    metric = f"seconds/{size}"
    speeds = [[size / each for each in result.series(who, metric)] for who in ["trimtab", *PEERS]]
    return [
        size_text(size),
        *(summary_text(each, unit=1e9, digits=1) for each in speeds),
        ratio_text(_against_best(result, "trimtab", metric, PEERS)),
        ratio_text(_against_best(result, "trimtab-c", metric, PEERS)),
    ]


def tables(results: Results) -> Iterator[Table]:
    for name, result in _operations(results):
        header = ["size", "trimtab", *PEERS, "time / best peer's", "the same, from C"]
        rows = [_size_row(result, size) for size in SIZES]
        yield Table(case_title(f"{name}, GB/s", result), header, rows)
    if strided := results.get("strided"):
        names = ["trimtab", *LIBRARIES]
        rows = [
            [
                metric,
                *(summary_text(strided.series(who, metric), 1e-6, 1) for who in names),
                ratio_text(_against_best(strided, "trimtab", metric, LIBRARIES)),
            ]
            for metric in strided.metrics()
        ]
        header = ["work", *names, "time / best peer's"]
        yield Table(case_title("strided, from Python, µs", strided), header, rows)


def _judge_sizes(case: str, result: CaseResult, ours: str) -> Iterator[Verdict]:
    ratios = {size: _against_best(result, ours, f"seconds/{size}", PEERS) for size in SIZES}
    if not all(ratios.values()):
        return
    worst = max(SIZES, key=lambda size: median(ratios[size]))
    met = sum(median(each) <= _LIMIT for each in ratios.values())
    yield Verdict(
        case,
        f"time ≤ {_LIMIT:.2f} x the best peer's, {size_text(SIZES[0])} to {size_text(SIZES[-1])}",
        f"at {met} of {len(SIZES)} sizes; worst {ratio_text(ratios[worst])} at {size_text(worst)}",
        met == len(SIZES),
        complete=all(peer in result.samples for peer in PEERS),
    )


def _steepest_step(result: CaseResult, names: list[str]) -> float:
    """The most that the best time for a byte grows from one size to the next."""
    costs: list[float] = [
        min(median(result.series(who, f"seconds/{size}")) for who in names) / size for size in SIZES
    ]
    return max(after / before for before, after in pairwise(costs))


def verdicts(results: Results) -> Iterator[Verdict]:
    for name, result in _operations(results):
        yield from _judge_sizes(name, result, "trimtab")
        yield from _judge_sizes(f"{name}, from C", result, "trimtab-c")
        if {"trimtab", *PEERS} <= result.samples.keys():
            ours, peers = _steepest_step(result, ["trimtab"]), _steepest_step(result, PEERS)
            target = f"no cliff: steepest rise in time per byte ≤ {_CLIFF} x the peers'"
            yield Verdict(name, target, f"{ours:.2f}; peers {peers:.2f}", ours <= _CLIFF * peers)


def _per_gib(result: CaseResult) -> CaseResult:
    samples = {
        who: [{key: run[key] * 2**30 / int(key.split("/")[1]) for key in run} for run in runs]
        for who, runs in result.samples.items()
    }
    return CaseResult(result.machine, result.scale, samples=samples)


def draw(results: Results, figure: Figure) -> None:
    shown = list(_operations(results))
    if not shown:
        return
    panels = figure.subplots(2, len(shown), sharex=True, sharey=True, squeeze=False)
    ticks = SIZES[:1] + [2**power for power in (15, 20, 25, 30)]
    for row, (kind, label) in zip(panels, [("seconds", "time"), ("cpu", "CPU time")], strict=True):
        row[0].set_ylabel(f"{label}, seconds per GiB")
        for axes, (name, result) in zip(row, shown, strict=True):
            draw_curves(axes, _per_gib(result), {size: f"{kind}/{size}" for size in SIZES}, _COLORS)
            axes.set_xticks(ticks, [size_text(size) for size in ticks], fontsize="small")
            if kind == "seconds":
                axes.set_title(name)


_PLOT = Plot("Time and CPU time per GiB at each size; lower is better", draw, (13, 7))
SUITE = Suite(CASES, tables, verdicts, _PLOT, rounds=5)
