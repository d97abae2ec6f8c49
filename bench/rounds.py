"""Runs the contenders in turn, round after round."""

import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from bench.cases import Bystander, Case, Setup, Workload
from bench.contenders import Contender
from bench.errors import BenchError
from bench.machine import describe_machine
from bench.process import run_process
from bench.results import CaseResult, Results, Sample

_Item = TypeVar("_Item")


def rotated(items: Sequence[_Item], turn: int) -> list[_Item]:
    first = turn % len(items)
    return [*items[first:], *items[:first]]


def verify(contender: Contender, setup: Setup) -> None:
    """Raises unless the contender's library serves malloc and its settings take effect."""
    probe = [sys.executable, "-m", "bench.probe", contender.library]
    probe += [contender.tuning_check] if contender.tuning_check else []
    try:
        run_process(contender.command(setup.build_dir, probe), contender.environment())
    except BenchError as error:
        raise BenchError(f"{contender.name} is not in effect: {error}") from error


def run_rounds(
    cases: Sequence[Case],
    contenders: Sequence[Contender],
    rounds: int,
    setup: Setup,
    on_progress: Callable[[Results], None],
) -> None:
    """Calls `on_progress` with everything measured so far, after every run."""
    machine = describe_machine()
    results: Results = {}
    for number in range(rounds):
        for case in cases:
            entrants = [contender for contender in contenders if contender.name in case.entrants]
            result = results.setdefault(case.name, CaseResult(machine, setup.scale))
            print(f"round {number + 1}/{rounds} {case.name}:", end="", file=sys.stderr, flush=True)
            for contender in _order(case, entrants, number, setup):
                try:
                    sample, digest = case.measure(contender, setup)
                    result.add(contender.name, sample, digest)
                except BenchError as error:
                    print(file=sys.stderr)
                    raise BenchError(f"{case.name} under {contender.name}: {error}") from error
                on_progress(results)
                print(_progress(case, contender, sample), end="", file=sys.stderr, flush=True)
            print(file=sys.stderr)


def _order(case: Case, entrants: Sequence[Contender], number: int, setup: Setup) -> list[Contender]:
    repeats = max(1, round(case.pairs * setup.scale)) if isinstance(case, Bystander) else 1
    turns = range(number * repeats, (number + 1) * repeats)
    return [contender for turn in turns for contender in rotated(entrants, turn)]


def _progress(case: Case, contender: Contender, sample: Sample) -> str:
    if isinstance(case, Workload):
        return (
            f"\n  {contender.name:15}{sample['seconds']:6.2f} s{sample['memory'] / 2**20:7.0f} MiB"
        )
    return "."
