"""The peak proportional set size (PSS) of a process group.

Reading PSS walks page tables, which is slow, and slowest on small pages. A sampler that reads while
the program runs would miss the short peaks of an allocator that unmaps at once, and would count a
page twice if a process left between two reads. So this one polls the system's cheap totals, and
when they suggest a new peak it stops the group, reads every member, and lets the group go on.
"""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.001
# Other programs move the system's totals too, so the estimate is corrected this often.
_LONGEST_GAP_SECONDS = 0.2
# A peak may be missed by this much, which is well under the 2% that the memory target allows.
_STEP_FRACTION = 0.005
_SMALLEST_STEP = 4 << 20
# A process that waits for its stopped vfork child never stops itself.
_STOP_TIMEOUT_SECONDS = 0.2


def sum_fields(path: str, names: tuple[str, ...]) -> int:
    lines = Path(path).read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(names))


def _mapped_on_system() -> int:
    return sum_fields("/proc/meminfo", ("AnonPages:", "Mapped:"))


def group_members(group: int) -> list[int]:
    members = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgid(int(name)) == group:
                members.append(int(name))
    return members


def _is_active(pid: int) -> bool:
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state in b"RSD"


def _pss(pid: int) -> int:
    try:
        return sum_fields(f"/proc/{pid}/smaps_rollup", ("Pss:",))
    except (FileNotFoundError, ProcessLookupError):
        return 0


@contextmanager
def _stopped(group: int) -> Iterator[None]:
    os.killpg(group, signal.SIGSTOP)
    try:
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        while any(map(_is_active, group_members(group))) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 10)
        yield
    finally:
        os.killpg(group, signal.SIGCONT)


class PeakPss:
    """Pass `watch` to `run_process`, then read `peak`, in bytes. The run's time is meaningless."""

    def __init__(self) -> None:
        self.peak = 0

    def watch(self, leader: int) -> None:
        outside_group = 0
        next_correction = 0.0
        while os.waitid(os.P_PID, leader, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            step = max(_SMALLEST_STEP, self.peak * _STEP_FRACTION)
            estimate = _mapped_on_system() - outside_group
            if estimate > self.peak + step or time.monotonic() > next_correction:
                with _stopped(leader):
                    mapped = _mapped_on_system()
                    total = sum(map(_pss, group_members(leader)))
                self.peak = max(self.peak, total)
                outside_group = mapped - total
                next_correction = time.monotonic() + _LONGEST_GAP_SECONDS
            time.sleep(_POLL_SECONDS)
