"""Makes PyTorch refuse to give out a storage's address, so that no route goes wrong in silence."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

import torch

from ._pending import unobserved

_UNSEEN_USE = (
    "trimtab.torch.deferred_init() may put off this tensor's random fill, and cannot see this way "
    "of using it. Call the tensor's data_ptr() first, or use it after the block."
)
_PYTORCHS_REFUSAL = "Cannot access data pointer of Storage"
_HAS_BINDING = hasattr(torch._C, "_clear_storage_data_ptr_access_error_msg")

# Releases without that binding have the lock too, as a flag of c10::StorageImpl. These are the
# places of four neighbouring flags, from the first: whether a writer looks at the others, whether
# it throws, whether readers and writers throw, and whether a writer warns.
_CHECKS, _REFUSES_WRITERS, _REFUSES_ALL, _WARNS = range(4)
_SEARCHED_BYTES = 64  # The flags lie within these, and the object is longer.


def _flags_set_by(function: str) -> list[int]:
    tensor = torch.empty(1, device="cpu")
    storage = tensor.untyped_storage()
    before = ctypes.string_at(storage._cdata, _SEARCHED_BYTES)
    getattr(torch._C, function, lambda _: None)(tensor)
    after = ctypes.string_at(storage._cdata, _SEARCHED_BYTES)
    return [place for place in range(_SEARCHED_BYTES) if before[place] != after[place]]


@functools.cache
def _offset_of_flags() -> int | None:
    """Finds the flags that PyTorch can set, and so the lock between them."""
    throwing = _flags_set_by("_set_throw_on_mutable_data_ptr")
    warning = _flags_set_by("_set_warn_deprecated_on_mutable_data_ptr")
    first = throwing[0] if throwing else 0
    expected = [first, first + _REFUSES_WRITERS], [first, first + _WARNS]
    return first if (throwing, warning) == expected else None


def set_locked(storage: torch.UntypedStorage, locked: bool) -> None:
    if _HAS_BINDING and locked:
        torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, _UNSEEN_USE)
    elif _HAS_BINDING:
        torch._C._clear_storage_data_ptr_access_error_msg(storage._cdata)
    elif (offset := _offset_of_flags()) is not None:
        ctypes.memset(storage._cdata + offset + _CHECKS, 1, 1)  # Alone, it has no effect.
        ctypes.memset(storage._cdata + offset + _REFUSES_ALL, locked, 1)


def _is_readable(tensor: torch.Tensor) -> bool:
    try:
        tensor.item()
    except RuntimeError:
        return False
    return True


def can_lock() -> bool:
    with unobserved():
        tensor = torch.empty(1, device="cpu")
        storage = tensor.untyped_storage()
        set_locked(storage, True)
        refuses = not _is_readable(tensor)
        set_locked(storage, False)
        return refuses and _is_readable(tensor)


@contextlib.contextmanager
def explaining_refusals() -> Iterator[None]:
    """Without the binding, the lock has no message of its own."""
    try:
        yield
    except RuntimeError as error:
        if not _HAS_BINDING and _PYTORCHS_REFUSAL in str(error):
            raise RuntimeError(_UNSEEN_USE) from error
        raise
