"""Times strided work from Python: strided.py CONTENDER SECONDS. Prints a line for each workload."""

import sys
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def workloads() -> Iterator[tuple[str, Array, Array | None]]:
    """A name, a destination, and a source or None for a fill."""
    noise = np.random.default_rng(0).integers(0, 100, 64 << 20, np.uint8)

    def array(dtype: str, *shape: int) -> Array:
        return noise[: np.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)

    def packing(name: str, source: Array) -> tuple[str, Array, Array]:
        return name, np.zeros(source.shape, source.dtype), source

    yield "fill 256 float32", np.zeros(256, "f4"), None
    yield "fill every other float32 of 2048 x 2048", np.zeros((2048, 2048), "f4")[:, ::2], None
    yield packing("transpose 256 x 256 float32", array("f4", 256, 256).T)
    yield packing("transpose 4096 x 4096 float32", array("f4", 4096, 4096).T)
    yield packing("transpose 3000 x 3000 float16", array("f2", 3000, 3000).T)
    yield packing("transpose 4096 x 4096 uint8", array("u1", 4096, 4096).T)
    yield packing("NHWC to NCHW, 3 channels", array("f4", 16, 224, 224, 3).transpose(0, 3, 1, 2))
    yield packing("NCHW to NHWC, 64 channels", array("f4", 16, 64, 56, 56).transpose(0, 2, 3, 1))
    yield packing("swap heads and tokens", array("f2", 8, 1024, 16, 64).transpose(0, 2, 1, 3))
    yield packing("copy half of each row", array("f4", 2048, 4096)[:, :2048])
    yield "broadcast a column", np.zeros((2048, 2048), "f4"), array("f4", 2048, 1)


def call_of(contender: str, to: Array, source: Array | None) -> Callable[[], object]:
    if contender == "numpy":
        return partial(to.fill, 1.25) if source is None else partial(np.copyto, to, source)
    if contender == "pytorch":
        import torch

        tensor = torch.from_numpy(to)
        if source is None:
            return partial(tensor.fill_, 1.25)
        return partial(tensor.copy_, torch.from_numpy(source))
    import trimtab

    return partial(trimtab.fill, to, 1.25) if source is None else partial(trimtab.copy, to, source)


def seconds_of(call: Callable[[], object], budget: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    contender, budget = sys.argv[1], float(sys.argv[2])
    for name, to, source in workloads():
        seconds = seconds_of(call_of(contender, to, source), budget)
        print(name, seconds, zlib.crc32(to.tobytes()), sep="\t")


if __name__ == "__main__":
    main()
