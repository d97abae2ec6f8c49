"""Runs the contenders in turn, round after round."""

import sys
from collections.abc import Callable, Iterator, Sequence

from bench.errors import BenchError
from bench.machine import describe_machine
from bench.order import balanced
from bench.results import CaseResult, Results, Sample
from bench.suite import Case, InterleavedCase, Measurement, Setup


def run_rounds(
    cases: Sequence[Case | InterleavedCase],
    rounds: int,
    setup: Setup,
    on_progress: Callable[[Results], None],
) -> None:
    """Calls `on_progress` with everything measured so far, after every run."""
    machine = describe_machine(setup.python)
    results: Results = {}
    for number in range(rounds):
        for case in cases:
            result = results.setdefault(case.name, CaseResult(machine, setup.scale))
            print(f"round {number + 1}/{rounds} {case.name}:", end="", file=sys.stderr, flush=True)
            try:
                for contender, (sample, digest) in _one_round(case, number, setup):
                    result.add(contender, sample, digest)
                    on_progress(results)
                    print(_progress(case, contender, sample), end="", file=sys.stderr, flush=True)
            except BenchError as error:
                raise BenchError(f"{case.name}: {error}") from error
            finally:
                print(file=sys.stderr)


def _one_round(
    case: Case | InterleavedCase, number: int, setup: Setup
) -> Iterator[tuple[str, Measurement]]:
    if isinstance(case, InterleavedCase):
        yield from case.measure(balanced(case.contenders, number), setup).items()
        return
    repeats = setup.scaled(case.repeats) if case.repeats > 1 else 1
    for turn in range(number * repeats, (number + 1) * repeats):
        for contender in balanced(case.contenders, turn):
            try:
                yield contender, case.measure(contender, setup)
            except BenchError as error:
                raise BenchError(f"under {contender}: {error}") from error


def _progress(case: Case | InterleavedCase, contender: str, sample: Sample) -> str:
    if "seconds" not in sample or (isinstance(case, Case) and case.repeats > 1):
        return "."
    memory = f"{sample['memory'] / 2**20:7.0f} MiB" if "memory" in sample else ""
    return f"\n  {contender:15}{sample['seconds']:6.2f} s{memory}"
