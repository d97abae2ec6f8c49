"""Reads sizes as people write them."""

import operator
import re
import sys
from typing import SupportsIndex

_PREFIXES = "kmgtp"
_SIZE = re.compile(
    rf"(?P<whole>\d{{1,30}})(?:\.(?P<fraction>\d{{1,30}}))?\s*"
    rf"(?:b|(?P<prefix>[{_PREFIXES}])(?P<suffix>ib|i|b|))?",
    re.ASCII | re.IGNORECASE,
)


def _parse(text: str) -> int:
    match = _SIZE.fullmatch(text.strip())
    if match is None or (match["fraction"] and not match["prefix"]):
        raise ValueError(
            f"{text!r} is not a size: write a whole number of bytes, "
            "or a number and a unit, as in '80GiB', '80 GB' or '1.5g'"
        )
    unit = 1
    if match["prefix"]:
        base = 1000 if match["suffix"].lower() == "b" else 1024
        unit = base ** (_PREFIXES.index(match["prefix"].lower()) + 1)
    fraction = match["fraction"] or ""
    scale: int = 10 ** len(fraction)
    return int(match["whole"] + fraction) * unit // scale


def to_bytes(size: SupportsIndex | str) -> int:
    """`GB` counts in thousands; `GiB`, `Gi` and `g` in 1024s. A part of a byte is dropped."""
    if isinstance(size, str):
        count = _parse(size)
    elif isinstance(size, SupportsIndex) and not isinstance(size, bool):
        count = operator.index(size)
    else:
        raise TypeError(f"a size is an int or a string such as '80GiB', not {type(size).__name__}")
    if count < 0:
        raise ValueError(f"a size cannot be negative, but got {count}")
    if count > sys.maxsize:
        raise OverflowError(f"a size of {count} bytes is beyond any address space")
    return count
