"""What the core does with this thread's large fills."""

import contextlib
import enum
from collections.abc import Iterator

from .. import _native


class Treatment(enum.IntEnum):
    """The values are those in src/hooks/pytorch/interface.hpp."""

    RUN = 1
    SKIP = 2


@contextlib.contextmanager
def treating_fills(treatment: Treatment) -> Iterator[None]:
    outer = _native.set_fill_treatment(treatment)
    try:
        yield
    finally:
        _native.set_fill_treatment(outer)
