"""One line that says where a measurement was made."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path


def _find(pattern: str, path: str) -> str | None:
    try:
        match = re.search(pattern, Path(path).read_text())
    except OSError:
        return None
    return match[1] if match else None


def describe_machine() -> str:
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
        f"Python {platform.python_version()}",
    ]
    for package in ("torch", "numpy", "onnxruntime"):
        with suppress(metadata.PackageNotFoundError):
            parts.append(f"{package} {metadata.version(package)}")
    return ", ".join(parts)
