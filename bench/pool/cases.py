"""The loops, and one run of a contender on one of them."""

import json
from dataclasses import dataclass
from typing import Literal

from bench.environment import plain_environment
from bench.process import run_process
from bench.suite import Measurement, Setup

OURS = ["trimtab", "trimtab-timed"]
PEERS = ["openmp", "onetbb", "pthreadpool"]
CONTENDERS = ["serial", *PEERS, *OURS]


@dataclass(frozen=True)
class Loop:
    """A step is the loop, and then a pause. `steps` makes a run last about 25 ms."""

    kernel: str
    items: int
    steps: int
    tiles_per_thread: int = 1  # For the peers: one where that is quickest, more to balance.
    pause: Literal["sleep", "work"] = "work"
    pause_microseconds: int = 0

    def measure(self, contender: str, setup: Setup) -> Measurement:
        numbers = [self.items, self.tiles_per_thread, setup.scaled(self.steps)]
        command = [setup.program("pool_bench"), contender, self.kernel, *map(str, numbers)]
        command += [self.pause, str(self.pause_microseconds)]
        figures = json.loads(run_process(command, plain_environment()).output)
        digest = figures.pop("digest")
        return figures, digest


LOOPS = {
    "tiny": Loop("add", 64, 20_000),
    "short-add": Loop("add", 2**14, 8000),
    "short-compute": Loop("compute", 2**12, 6000),
    "short-sum": Loop("sum", 2**17, 1600),
    "short-then-work": Loop("compute", 2**12, 120, pause_microseconds=150),
    "short-then-sleep": Loop("compute", 2**12, 20, pause="sleep", pause_microseconds=1000),
    "medium-then-work": Loop("compute", 2**16, 120, pause_microseconds=150),
    "long-compute": Loop("compute", 2**21, 16, tiles_per_thread=16),
    "long-add": Loop("add", 2**22, 24, tiles_per_thread=16),
    "long-then-work": Loop("compute", 2**21, 12, tiles_per_thread=16, pause_microseconds=500),
    "uneven-triangle": Loop("triangle", 2**10, 120, tiles_per_thread=32),
    "uneven-cluster": Loop("cluster", 2**12, 32, tiles_per_thread=128),
    "uneven-spikes": Loop("spikes", 2**12, 40, tiles_per_thread=32),
}
