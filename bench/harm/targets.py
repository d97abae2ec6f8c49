"""No program may be over a bound, so each verdict counts those that are, and names the worst."""

from collections.abc import Iterator, Mapping
from statistics import median

from bench.harm.pairs import RATIO, SLACK, Pairs
from bench.harm.samples import pairs_in
from bench.harm.tables import TITLES, mebibytes_text
from bench.results import Results
from bench.tables import size_text
from bench.targets import Verdict

_WORKERS_SLACK = 64 << 20


def _cpu(case: str, programs: Mapping[str, Pairs]) -> Verdict:
    over = [name for name, pairs in programs.items() if pairs.is_over("cpu")]
    unclear = sum(pairs.load("cpu") > 1 for pairs in programs.values()) - len(over)
    worst = max(over or programs, key=lambda name: programs[name].load("cpu"))
    measured = f"{len(over)} of {len(programs)} over, and {unclear} within noise; "
    measured += f"{worst}: {median(programs[worst].ratios('cpu')):.3f} x"
    return Verdict(case, f"CPU time at most {RATIO} x plain, beyond noise", measured, not over)


def _memory(case: str, programs: Mapping[str, Pairs], figure: str) -> Verdict:
    over = sum(pairs.is_over(figure) for pairs in programs.values())
    worst = max(programs, key=lambda name: programs[name].load(figure))
    target = f"{TITLES[figure]} at most {RATIO} x plain + {size_text(SLACK)}"
    measured = f"{over} of {len(programs)} over; "
    measured += f"{worst}: {mebibytes_text(programs[worst], figure)} MiB"
    return Verdict(case, target, measured, not over)


def _idle_workers(name: str, pairs: Pairs) -> Verdict:
    more = median(ours - plain for plain, ours in pairs.values("idle_anonymous"))
    target = f"fifty idle workers hold at most {size_text(_WORKERS_SLACK)} more than plain"
    return Verdict(name, target, f"{more / 2**20:+.0f} MiB", more <= _WORKERS_SLACK)


def _output(case: str, programs: Mapping[str, Pairs]) -> Verdict:
    differing = [name for name, pairs in programs.items() if not pairs.same_output()]
    measured = ", ".join([f"{len(differing)} of {len(programs)} differ", *differing[:5]])
    return Verdict(case, "the same output as plain", measured, not differing)


def verdicts(results: Results) -> Iterator[Verdict]:
    for case in results:
        if not (programs := pairs_in(results, case)):
            continue
        if case == "workers":
            yield from (_idle_workers(name, pairs) for name, pairs in programs.items())
        else:
            yield _cpu(case, programs)
            yield from (_memory(case, programs, figure) for figure in ("peak", "idle"))
        yield _output(case, programs)
