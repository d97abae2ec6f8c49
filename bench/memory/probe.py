"""Runs under a contender, and fails unless that contender is really in effect.

Usage: python -m bench.memory.probe LIBRARY [TUNING_CHECK]
"""

import ctypes
import sys
from pathlib import Path

_PROCESS = ctypes.CDLL(None)
_PROCESS.malloc.restype = ctypes.c_void_p
_LARGE = 64 << 20  # Above glibc's highest threshold for mapping a block on its own.


def _mapping_at(address: int) -> tuple[str, list[str]]:
    """Returns the name and the flags of the mapping that holds `address`."""
    name = None
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, *rest = line.split()
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
            name = " ".join(rest[4:]) if start <= address < end else None
        elif first == "VmFlags:" and name is not None:
            return name, rest
    raise LookupError(f"no mapping at {address:#x}")


def _glibc_is_tuned() -> bool:
    name, _ = _mapping_at(_PROCESS.malloc(_LARGE))
    return name == "[heap]"


def _jemalloc_is_tuned() -> bool:
    value = ctypes.c_char_p()
    size = ctypes.c_size_t(ctypes.sizeof(value))
    _PROCESS.mallctl(b"opt.thp", ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value == b"always"


def _torch_is_tuned() -> bool:
    import torch

    tensor = torch.empty(_LARGE, dtype=torch.uint8)
    _, flags = _mapping_at(tensor.data_ptr() + _LARGE // 2)
    return "hg" in flags


_TUNING_CHECKS = {
    "glibc": _glibc_is_tuned,
    "jemalloc": _jemalloc_is_tuned,
    "torch": _torch_is_tuned,
}


def main(library: str, tuning_check: str | None = None) -> None:
    path, _ = _mapping_at(ctypes.cast(_PROCESS.malloc, ctypes.c_void_p).value or 0)
    # An interpreter that is not position-independent has a stub of its own for malloc.
    if Path(path) == Path(sys.executable).resolve():
        if f"/{library}" not in Path("/proc/self/maps").read_text():
            sys.exit(f"{library} is not loaded")
    elif not Path(path).name.startswith(library):
        sys.exit(f"malloc comes from {path}, not from {library}")
    if tuning_check and not _TUNING_CHECKS[tuning_check]():
        sys.exit(f"the settings for {tuning_check} had no effect")


if __name__ == "__main__":
    main(*sys.argv[1:])
