"""How a measured Python program tells `bench.harm.measure` that its work is done."""

import sys


def idle() -> None:
    """Returns when the benchmark has read the program's memory."""
    print("idle", flush=True)
    sys.stdin.read()
