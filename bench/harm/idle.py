"""How a measured Python program tells `bench.harm.measure` that its work is done."""

import sys
import zlib
from typing import Any


def idle() -> None:
    """Returns when the benchmark has read the program's memory."""
    print("idle", flush=True)
    sys.stdin.read()


def idle_then_print(*arrays: Any) -> None:
    """Prints a checksum of the arrays, which the program holds on to while it is idle."""
    idle()
    checksum = 0
    for array in arrays:
        checksum = zlib.crc32(array.tobytes(), checksum)
    print(checksum)
