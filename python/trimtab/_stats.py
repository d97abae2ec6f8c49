"""The shapes of the dictionaries that the `stats` functions return."""

from typing import Literal, TypedDict


class HeapStats(TypedDict):
    """A heap's counters, in bytes except for `allocations`."""

    live: int
    peak_live: int
    held: int
    peak_held: int
    allocations: int
    committed: int
    moved: int
    released: int


class FillStats(TypedDict):
    """Counts of PyTorch's large random fills, by what became of them."""

    run: int
    deferred: int
    dropped: int
    skipped: int
    declined: int


class Stats(TypedDict):
    """A process's counters. `memory` is the heap behind the hooks, and leaves out any `Heap`."""

    version: str
    pid: int
    mode: Literal["off", "run", "enable"]
    memory: HeapStats
    fills: FillStats
    huge_pages: bool
    covered: dict[str, str]
