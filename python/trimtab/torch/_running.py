"""This thread's state in the core: whether its large fills are taken, and its calls watched."""

import contextlib
import enum
import functools
from collections.abc import Iterator
from types import ModuleType

from .. import _native


class Watch(enum.IntEnum):
    """What the modes are doing on a thread. src/hooks/pytorch/interface.hpp describes each."""

    OFF = 0
    ON = 1
    HANDLING = 2


@contextlib.contextmanager
def running_fills() -> Iterator[None]:
    """It overrides a `skip_init` around it, and needs no `enable()`."""
    outer = _native.begin_running_fills()
    try:
        yield
    finally:
        _native.end_running_fills(outer)


@functools.cache
def exempt_from_skipping(module: ModuleType, name: str) -> None:
    """The fills of that function run from now on, which gives the values that PyTorch would."""
    if hasattr(module, name):
        setattr(module, name, running_fills()(getattr(module, name)))
