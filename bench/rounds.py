"""Runs the contenders in turn, round after round."""

import sys
from collections.abc import Callable, Sequence

from bench.errors import BenchError
from bench.machine import describe_machine
from bench.order import balanced
from bench.results import CaseResult, Results, Sample
from bench.suite import Case, Setup


def run_rounds(
    cases: Sequence[Case], rounds: int, setup: Setup, on_progress: Callable[[Results], None]
) -> None:
    """Calls `on_progress` with everything measured so far, after every run."""
    machine = describe_machine(setup.python)
    results: Results = {}
    for number in range(rounds):
        for case in cases:
            result = results.setdefault(case.name, CaseResult(machine, setup.scale))
            print(f"round {number + 1}/{rounds} {case.name}:", end="", file=sys.stderr, flush=True)
            for contender in _order(case, number, setup):
                try:
                    result.add(contender, *case.measure(contender, setup))
                except BenchError as error:
                    print(file=sys.stderr)
                    raise BenchError(f"{case.name} under {contender}: {error}") from error
                on_progress(results)
                progress = _progress(case, contender, result.samples[contender][-1])
                print(progress, end="", file=sys.stderr, flush=True)
            print(file=sys.stderr)


def _order(case: Case, number: int, setup: Setup) -> list[str]:
    repeats = setup.scaled(case.repeats) if case.repeats > 1 else 1
    turns = range(number * repeats, (number + 1) * repeats)
    return [contender for turn in turns for contender in balanced(case.contenders, turn)]


def _progress(case: Case, contender: str, sample: Sample) -> str:
    if case.repeats > 1 or "seconds" not in sample:
        return "."
    memory = f"{sample['memory'] / 2**20:7.0f} MiB" if "memory" in sample else ""
    return f"\n  {contender:15}{sample['seconds']:6.2f} s{memory}"
