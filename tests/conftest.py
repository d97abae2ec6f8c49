"""Points the tests, and the processes that they start, at one CMake build."""

import os
import sys
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("TRIMTAB_BUILD_DIR") or SOURCE_DIR / "build/release").resolve()


def pytest_configure():
    package_dir = str(BUILD_DIR / "python")
    sys.path.insert(0, package_dir)
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = f"{package_dir}:{inherited}" if inherited else package_dir
    # The caller's own settings must not decide what a test sees.
    for name in ("TRIMTAB_NO_MEMORY", "TRIMTAB_STATS"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def source_dir():
    return SOURCE_DIR


@pytest.fixture(scope="session")
def build_dir():
    if not (BUILD_DIR / "CMakeCache.txt").exists():
        pytest.fail(f"no build in {BUILD_DIR}: run `make test`, or set TRIMTAB_BUILD_DIR")
    return BUILD_DIR


@pytest.fixture(scope="session")
def trimtab_command(build_dir):
    return build_dir / "bin/trimtab"
