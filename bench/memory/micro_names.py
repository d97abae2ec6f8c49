"""Reads the names of micro-benchmarks, such as "same/1048576/2": shape, size or count, threads."""

from dataclasses import dataclass

from bench.tables import size_text

MIB = 2**20


@dataclass(frozen=True)
class Pair:
    """A benchmark of allocate and free pairs. A mixed one has sizes from `smallest` upwards."""

    smallest: int
    label: str


def parse_pair(metric: str) -> Pair:
    _, sizes, threads = metric.split("/")
    bounds = [int(size) for size in sizes.split("-")]
    text = " to ".join(map(size_text, bounds))
    return Pair(bounds[0], f"{text}, {threads} thread{'' if threads == '1' else 's'}")


def scaling_label(metric: str) -> str:
    shape, count, _ = metric.split("/")
    victims, size = shape.split("-")
    return f"{int(count):,} {size}, {'256 in use' if victims == 'among' else 'all in use'}"
