"""Helpers for the tests that start the real command."""

import os
import shutil
import subprocess
import time

# Shell for "this run is under Trimtab".
UNDER_TRIMTAB = "grep -q libtrimtab_preload /proc/self/maps"


def call(*words, env=None, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("encoding", "utf-8")
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    return subprocess.run(words, env=environment, capture_output=True, timeout=120, **options)


def assert_one_line_error(result, status, cause):
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("trimtab: ")
    assert result.stderr.count("\n") == 1
    assert cause in result.stderr


def install(build_dir, prefix):
    """Copies the command and its libraries, and returns the command."""
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    for pattern in ("libtrimtab_preload.so*", "libtrimtab_core.so*"):
        for library in (build_dir / "lib").glob(pattern):
            shutil.copy(library, prefix / "lib", follow_symlinks=False)
    return shutil.copy(build_dir / "bin/trimtab", prefix / "bin")


def wait_for_line(path):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text().endswith("\n")):
        assert time.monotonic() < deadline, f"{path} was never written"
        time.sleep(0.01)
    return path.read_text().strip()
