"""A process has one core. If another installation loaded it, this package must use that one.

The dynamic loader sees to that, since every copy of the core has the same SONAME. An older core
may lack symbols that the extension needs, so its version is checked before the extension loads.
"""

import ctypes
import os

_SONAME = "libtrimtab_core.so.0"


def _loaded_version() -> str | None:
    try:
        core = ctypes.CDLL(_SONAME, mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    core.trimtab_version.restype = ctypes.c_char_p
    version: bytes = core.trimtab_version()
    return version.decode()


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def refuse_older_core(needed: str) -> None:
    loaded = _loaded_version()
    if loaded is not None and _numbers(loaded) < _numbers(needed):
        raise ImportError(
            f"the trimtab package is version {needed}, but this process has already loaded "
            f"Trimtab {loaded} from another installation (through `trimtab run` or LD_PRELOAD, "
            "for example). Use the `trimtab` command that came with the package, or upgrade "
            "the other installation.",
            name="trimtab",
        )
