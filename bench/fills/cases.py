"""What runs: one operation over a range of sizes, or the strided workloads."""

from collections.abc import Sequence
from functools import partial

from bench.environment import plain_environment
from bench.process import run_process
from bench.results import Sample
from bench.suite import Case, InterleavedCase, Measurement, Setup

OPERATIONS = ["zero", "fill", "copy", "eye"]
PEERS = ["libc", "openmp", "onetbb"]
LIBRARIES = ["numpy", "pytorch"]
# Every doubling until the caches end, and every second one after that.
SIZES = [2**power for power in [*range(10, 27), 28, 30]]

_SECONDS_A_TURN = 0.001
_SECONDS_A_WORKLOAD = 0.04


def _measure_sizes(
    operation: str, contenders: Sequence[str], setup: Setup
) -> dict[str, Measurement]:
    command = [setup.program("fills_bench"), operation, str(_SECONDS_A_TURN * setup.scale)]
    command += [",".join(map(str, SIZES)), ",".join(contenders)]
    samples: dict[str, Sample] = {name: {} for name in contenders}
    checksums = dict.fromkeys(contenders, "")
    for line in run_process(command, plain_environment()).output.decode().splitlines():
        size, name, seconds, cpu, checksum = line.split()
        samples[name] |= {f"seconds/{size}": float(seconds), f"cpu/{size}": float(cpu)}
        checksums[name] += checksum
    return {name: (samples[name], checksums[name]) for name in contenders}


def _measure_strided(contender: str, setup: Setup) -> Measurement:
    budget = _SECONDS_A_WORKLOAD * setup.scale
    command = [setup.python, "-m", "bench.fills.strided", contender, str(budget)]
    environment = plain_environment() | {"PYTHONPATH": str(setup.build_dir / "python")}
    rows = [
        line.split("\t") for line in run_process(command, environment).output.decode().splitlines()
    ]
    return {name: float(seconds) for name, seconds, _ in rows}, " ".join(row[2] for row in rows)


CASES: list[Case | InterleavedCase] = [
    InterleavedCase(name, ["trimtab", *PEERS, "trimtab-c"], partial(_measure_sizes, name))
    for name in OPERATIONS
]
CASES.append(Case("strided", ["trimtab", *LIBRARIES], _measure_strided))
