"""A server's workers, each of which answers one request with NumPy and then waits for more.

The arguments are the size of each worker's team of threads, and multiprocessing's start method.
"""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import numpy as np

from bench.harm.idle import idle_then_print

_WORKERS = 50


def _answer(seed: int, team: int, pool: ThreadPoolExecutor) -> float:
    """The request has 2 to 40 MiB. With no temporaries, glibc keeps none of it afterwards."""
    pick = np.random.default_rng(seed)
    request = pick.random(pick.integers(2 << 17, 40 << 17))
    return float(sum(pool.map(np.sum, np.array_split(request, team))))


def _serve(team: int, server: Connection) -> None:
    # Without the barrier, the first few threads would take all parts and no more would start.
    with ThreadPoolExecutor(team, initializer=threading.Barrier(team).wait) as pool:
        for seed in iter(server.recv, None):
            server.send(_answer(seed, team, pool))


def main() -> None:
    team = int(sys.argv[1])
    multiprocessing.set_start_method(sys.argv[2])
    pipes = [multiprocessing.Pipe() for _ in range(_WORKERS)]
    for seed, (ours, theirs) in enumerate(pipes):
        multiprocessing.Process(target=_serve, args=(team, theirs)).start()
        theirs.close()
        ours.send(seed)
    idle_then_print(np.array([ours.recv() for ours, _ in pipes]))
    for ours, _ in pipes:
        ours.send(None)


if __name__ == "__main__":
    main()
