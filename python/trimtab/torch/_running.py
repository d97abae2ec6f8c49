"""Has the core take this thread's large fills."""

import contextlib
from collections.abc import Iterator

from .. import _native


@contextlib.contextmanager
def running_fills() -> Iterator[None]:
    """It overrides a `skip_init` around it, and needs no `enable()`."""
    outer = _native.begin_running_fills()
    try:
        yield
    finally:
        _native.end_running_fills(outer)
