"""Forks while much is cached, and counts Python's warnings that the process has threads."""

import os
import threading
import time
import warnings

FORKS = 30


def warnings_from_fork():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        child = os.fork()
        if child == 0:
            os._exit(0)
    os.waitpid(child, 0)
    return len(caught)


with_housekeeping = warned = 0
for _ in range(FORKS):
    time.sleep(0.025)  # Between forks that follow each other closely, it would not start.
    bytes(64 << 20)
    with_housekeeping += len(os.listdir("/proc/self/task")) == 2
    warned += warnings_from_fork()
print("forks", FORKS)
print("forks_with_housekeeping", with_housekeeping)
print("warnings", warned)

threading.Thread(target=threading.Event().wait, daemon=True).start()
print("warnings_with_a_real_thread", warnings_from_fork())
