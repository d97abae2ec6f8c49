"""Times one round of a case, and prints each contender's figures and digest as JSON.

It runs under `trimtab run --no-fills --no-threads`, so PyTorch keeps its own kernels and threads.
"""

import argparse
import ctypes
import hashlib
import json
import mmap
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import torch

from bench.random import catalog
from bench.random.interface import Fills
from bench.results import Sample

_PARAMETERS = {"uniform_": (-1 / 64, 1 / 64), "normal_": (0.0, 0.02)}
_FRESH_TENSORS = 2
_DIGEST_ROWS = 256
_THREADS = torch.get_num_threads()


class Contender:
    def __init__(self, name: str, fills: Fills) -> None:
        self.alone = name in catalog.ALONE
        self.method = catalog.ALONE.get(name, name)
        self.fills = fills
        self.sample: Sample = {}
        self.digest = hashlib.sha256()

    def time(self, tensor: torch.Tensor, operation: str, duration: float) -> float:
        """Seconds per element: of the first fill if that outlasts `duration`, or else typical."""
        torch.set_num_threads(1 if self.alone else _THREADS)
        self.fills.core.trimtab_set_pool_size(ctypes.c_size_t(1 if self.alone else 0))
        generator = torch.Generator().manual_seed(len(self.sample))
        state = generator.get_state()
        fill: Callable[[], object] = partial(tensor.fill_, 1)
        if self.method == catalog.TRIMTAB:
            description = self.fills.describe(tensor, operation, *_PARAMETERS[operation])
            fill = partial(self.fills.run, description, state)
        elif self.method == catalog.PYTORCH:
            fill = partial(getattr(tensor, operation), *_PARAMETERS[operation], generator=generator)
        time.sleep(0.01)  # For the threads of the one before to stop spinning.
        first = typical_seconds(fill, 0)
        if self.method == catalog.PYTORCH:
            state = generator.get_state()
        for part in (*tensor[:: max(len(tensor) // _DIGEST_ROWS, 1)], tensor[-1], state):
            self.digest.update(part.view(torch.uint8).numpy().data)
        return (first if first > duration else typical_seconds(fill, duration)) / tensor.numel()

    def untouched(self, rows: int) -> torch.Tensor:
        if self.method == catalog.TRIMTAB:
            return torch.empty(rows, catalog.COLUMNS, dtype=torch.bfloat16)
        # This is what glibc gives PyTorch. The plain write gets the fastest pages that there are.
        memory = mmap.mmap(-1, rows * catalog.COLUMNS * 2, flags=mmap.MAP_PRIVATE)
        if self.method == catalog.WRITE and Path("/sys/kernel/mm/transparent_hugepage").exists():
            memory.madvise(mmap.MADV_HUGEPAGE)
        return torch.frombuffer(memory, dtype=torch.bfloat16).view(rows, -1)

    def report(self) -> tuple[Sample, str | None]:
        return self.sample, None if self.method == catalog.WRITE else self.digest.hexdigest()


def typical_seconds(call: Callable[[], object], duration: float) -> float:
    """The median of one call and as many more as start within `duration`."""
    times = [time.perf_counter()]
    while len(times) == 1 or times[-1] < times[0] + duration:
        call()
        times.append(time.perf_counter())
    return median(map(float.__sub__, times[1:], times))


def warm(contenders: Sequence[Contender], scale: float) -> None:
    rows = max(round(catalog.ROWS * scale), 1)
    memory = torch.ones(rows * catalog.COLUMNS, dtype=torch.float64)
    for kind in catalog.KINDS:
        operation, dtype = kind.split()
        tensor = memory.view(getattr(torch, dtype))[: len(memory)].view(rows, -1)
        for contender in contenders:
            contender.sample[kind] = contender.time(tensor, operation, 0.06 * scale)


def fresh(contenders: Sequence[Contender], scale: float) -> None:
    kept = []  # Or the next tensor would get the same pages.
    for kind in catalog.MODEL_KINDS * _FRESH_TENSORS:
        for contender in contenders:
            kept.append(contender.untouched(max(round(catalog.ROWS * scale), 1)))
            seconds = contender.time(kept[-1], kind.split()[0], 0)
            contender.sample[kind] = contender.sample.get(kind, 0) + seconds / _FRESH_TENSORS


def sizes(contenders: Sequence[Contender], scale: float) -> None:
    duration = 0.03 * scale
    for length in catalog.LENGTHS:
        tensor = torch.ones(length, dtype=torch.bfloat16).view(-1, catalog.LENGTHS[0])
        for kind in catalog.MODEL_KINDS:
            for contender in contenders:
                seconds = contender.time(tensor, kind.split()[0], duration)
                contender.sample[catalog.at_length(kind, length)] = seconds
    for contender in contenders:
        for length in catalog.SKIP_LENGTHS if contender.method == catalog.TRIMTAB else ():
            shape = torch.empty(length, dtype=torch.bfloat16, device="meta")
            fill = contender.fills.describe(shape, "uniform_", 0, 1)
            skip = partial(contender.fills.skip, fill, torch.Generator().get_state())
            seconds = typical_seconds(skip, duration)
            contender.sample[catalog.at_length(catalog.SKIP, length)] = seconds


def main() -> None:
    cases = {catalog.WARM: warm, catalog.FRESH: fresh, catalog.SIZES: sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core", type=Path, help="the core library")
    parser.add_argument("case", choices=cases)
    parser.add_argument("contenders", nargs="+", choices=catalog.CONTENDERS[catalog.WARM])
    parser.add_argument("--scale", type=float, default=1.0)
    options = parser.parse_args()
    fills = Fills(options.core)
    contenders = {name: Contender(name, fills) for name in options.contenders}
    cases[options.case](list(contenders.values()), options.scale)
    print(json.dumps({name: contender.report() for name, contender in contenders.items()}))


if __name__ == "__main__":
    main()
