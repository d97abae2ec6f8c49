"""The order in which contenders take their turns."""

from collections.abc import Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def balanced(items: Sequence[_Item], turn: int) -> list[_Item]:
    """One row of a Williams design, whose period is n turns for n items, or 2n if n is odd.

    Over a period each item takes every place, and directly follows every other item, equally
    often. That matters because a run can inherit warm memory from the one before it.
    """
    count = len(items)
    shift, mirrored = divmod(turn, 2) if count % 2 else (turn, 0)
    zigzag = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(count)]
    row = [items[(offset + shift) % count] for offset in zigzag]
    return row[::-1] if mirrored else row
