"""The contenders, and how one round of a case is measured."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.environment import plain_environment
from bench.errors import BenchError
from bench.order import balanced
from bench.paced import Job, paced_job
from bench.results import Sample
from bench.suite import Measurement, Setup

PLAIN = "plain"
ONE_THREAD = "one-thread"
NO_THREADS = "no-threads"
TRIMTAB = "trimtab"

_RUN_OPTIONS = {NO_THREADS: ["--no-threads"], TRIMTAB: []}


@dataclass(frozen=True)
class Workload:
    """A program in bench/workloads, of which `jobs` copies run at once."""

    name: str
    contenders: tuple[str, ...]
    module: str
    steps: int
    arguments: tuple[str, ...] = ()
    calls: int = 1  # In each step.
    jobs: int = 1

    def measure(self, contenders: Sequence[str], setup: Setup) -> dict[str, Measurement]:
        steps = setup.scaled(self.steps, least=2)
        program = [setup.python, "-m", f"bench.workloads.{self.module}", *self.arguments]
        program += ["--steps", str(steps)]
        with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
            jobs = {
                name: [
                    stack.enter_context(paced_job(*_launch(name, program, setup, stats)))
                    for stats in (Path(directory, f"{name}-{copy}") for copy in range(self.jobs))
                ]
                for name in contenders
            }
            samples = _take_turns(jobs, self._turns(contenders, steps))
            measured = {}
            for name, sample in samples.items():
                digest = " ".join(job.finish() for job in jobs[name])
                sample["calls"] = steps * self.calls
                if name == TRIMTAB:
                    sample |= _hook_counters(Path(directory, f"{name}-0"))
                # One thread adds in another order than a team does.
                measured[name] = sample, None if name == ONE_THREAD else digest
            return measured

    def _turns(self, contenders: Sequence[str], steps: int) -> list[str]:
        """Each contender's first turn is its warm-up."""
        if self.jobs > 1:  # Competition is the subject, so it must not pause.
            return [name for name in contenders for _ in range(1 + steps)]
        return [name for turn in range(1 + steps) for name in balanced(contenders, turn)]


def _launch(
    contender: str, program: list[str], setup: Setup, stats: Path
) -> tuple[list[str], dict[str, str]]:
    if contender in _RUN_OPTIONS:
        program = setup.trimtab_run(program, "--stats", str(stats), *_RUN_OPTIONS[contender])
    variables = {"OMP_NUM_THREADS": "1"} if contender == ONE_THREAD else {}
    return program, plain_environment() | variables


def _step(jobs: list[Job]) -> tuple[float, float]:
    """Returns the time of the slowest job, and the CPU time of all."""
    for job in jobs:
        job.proceed()
    printed = [job.read() for job in jobs]
    for job in jobs:
        job.settle()
    return max(each["seconds"] for each in printed), sum(each["cpu"] for each in printed)


def _take_turns(jobs: dict[str, list[Job]], turns: list[str]) -> dict[str, Sample]:
    everyone = [job for copies in jobs.values() for job in copies]
    for job in everyone:
        job.read()
        job.settle()
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    for name in turns:
        times[name].append(_step(jobs[name]))
    for job in everyone:
        job.proceed()  # To its end.
    samples = {}
    for name, (_, *timed) in times.items():
        seconds, cpu = map(sum, zip(*timed, strict=True))
        samples[name] = {"seconds": seconds, "cpu": cpu, "load": cpu / seconds}
    return samples


def _hook_counters(stats: Path) -> Sample:
    processes = json.loads(stats.read_text())["processes"]
    process = max(processes, key=lambda each: each["openmp"]["regions"])
    if (covered := process["covered"].get("openmp")) != "covered":
        raise BenchError(f"Trimtab left OpenMP alone: {covered}")
    counters: Sample = process["openmp"]
    return counters
