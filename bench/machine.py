"""One line that says where a measurement was made."""

import os
import platform
import re
from pathlib import Path

from bench.environment import plain_environment
from bench.process import run_process

_PRINT_VERSIONS = """
import contextlib, importlib.metadata as metadata, platform
print("Python", platform.python_version())
for package in ("torch", "numpy", "onnxruntime"):
    with contextlib.suppress(metadata.PackageNotFoundError):
        print(package, metadata.version(package))
"""


def _find(pattern: str, path: str) -> str | None:
    try:
        match = re.search(pattern, Path(path).read_text())
    except OSError:
        return None
    return match[1] if match else None


def describe_machine(python: str) -> str:
    processor = _find(r"model name\s*: (.*)", "/proc/cpuinfo") or platform.machine()
    huge_pages = _find(r"\[(\w+)\]", "/sys/kernel/mm/transparent_hugepage/enabled") or "absent"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    parts = [
        processor,
        f"{len(os.sched_getaffinity(0))} cores",
        f"{memory / 2**30:.0f} GiB",
        f"Linux {platform.release().partition('-')[0]}",
        f"huge pages `{huge_pages}`",
        " ".join(platform.libc_ver()),
        *run_process([python, "-c", _PRINT_VERSIONS], plain_environment())
        .output.decode()
        .splitlines(),
    ]
    return ", ".join(parts)
