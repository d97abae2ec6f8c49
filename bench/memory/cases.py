"""The three kinds of case, and how one run of each is measured."""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.errors import BenchError
from bench.google_benchmark import run_benchmarks
from bench.memory.contenders import CONTENDERS, GLIBC, TORCH_THP, TRIMTAB, Contender
from bench.memory.pss import PeakPss
from bench.process import run_process
from bench.results import Sample
from bench.suite import Measurement, Setup

_EVERYONE = tuple(contender.name for contender in CONTENDERS)
WITHOUT_TORCH = tuple(name for name in _EVERYONE if name != TORCH_THP)


@dataclass(frozen=True)
class Workload:
    """A tensor program in bench/workloads."""

    name: str
    module: str
    steps: int
    arguments: Callable[[Path], list[str]] = lambda inputs_dir: []
    entrants: tuple[str, ...] = _EVERYONE
    forks: bool = False
    full_size: bool = False

    def measure(self, contender: Contender, setup: Setup) -> Measurement:
        program = [setup.python, "-m", f"bench.workloads.{self.module}"]
        program += ["--steps", str(setup.scaled(self.steps, least=2))]
        program += [*self.arguments(setup.inputs_dir), *(["--full"] if self.full_size else [])]
        with tempfile.TemporaryDirectory() as directory:
            stats = Path(directory, "stats.json")
            command = contender.command(setup, program, stats)
            finished = run_process(command, contender.environment())
            heap = _heap_peaks(stats, finished.pid) if contender.name == TRIMTAB else {}
        printed = json.loads(finished.output)
        memory = finished.peak_rss
        if self.forks:
            sampler = PeakPss()
            command = contender.command(setup, program)
            run_process(command, contender.environment(), sampler.watch)
            memory = sampler.peak
        sample = {**printed["measured"], "process_seconds": finished.seconds, "memory": memory}
        return {**sample, **heap}, printed["digest"]


def _heap_peaks(stats: Path, pid: int) -> Sample:
    for process in json.loads(stats.read_text())["processes"]:
        if process["pid"] == pid:
            if process["covered"]["malloc"] != "covered":
                raise BenchError(f"Trimtab left malloc alone: {process['covered']['malloc']}")
            return {key: process["memory"][key] for key in ("peak_held", "peak_live")}
    raise BenchError("the workload wrote no statistics under `trimtab run --stats`")


@dataclass(frozen=True)
class Bystander:
    """A short program that Trimtab cannot help, run plain and under `run` many times a round."""

    name: str
    program: Callable[[Setup], list[str]]
    pairs: int
    entrants: tuple[str, ...] = (GLIBC, TRIMTAB)

    def measure(self, contender: Contender, setup: Setup) -> Measurement:
        command = contender.command(setup, self.program(setup))
        finished = run_process(command, contender.environment())
        sample = {"seconds": finished.seconds, "user": finished.user, "system": finished.system}
        return sample, hashlib.sha256(finished.output).hexdigest()


@dataclass(frozen=True)
class Micro:
    """Benchmarks of allocation_bench.cpp. A sample maps their names to seconds for one pair."""

    name: str
    pattern: str
    entrants: tuple[str, ...] = WITHOUT_TORCH

    def measure(self, contender: Contender, setup: Setup) -> Measurement:
        interface = "heap" if contender.name == TRIMTAB else "malloc"
        program, pattern = setup.program("allocation_bench"), f"^{interface}/({self.pattern})/"
        sample = {}
        for row in run_benchmarks(program, pattern, 0.1 * setup.scale, contender.environment()):
            _, shape, size, *_ = row["name"].split("/")
            sample[f"{shape}/{size}/{row['threads']}"] = row["seconds_per_pair"]
        return sample, None
