"""Runs a command with or without Trimtab, and collects what it and Trimtab say."""

import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# mimalloc 2.0 misaligns blocks of 1 KiB and less, with or without Trimtab.
SMALL, LARGE = 2 * KIB, 256 * KIB
HUGE_PAGE = 2 * MIB
PROGRAMS = Path(__file__).parent / "programs"
SKIPPED = 77
GLIBC = {"LD_PRELOAD": ""}


def _huge_pages_exist():
    settings = Path("/sys/kernel/mm/transparent_hugepage")
    try:
        return (
            "[never]" not in (settings / "enabled").read_text()
            and int((settings / "hpage_pmd_size").read_text()) == HUGE_PAGE
            and "THP_enabled:\t0" not in Path("/proc/self/status").read_text()
        )
    except OSError:
        return False


needs_huge_pages = pytest.mark.skipif(
    not _huge_pages_exist(), reason="this machine has no transparent huge pages of 2 MiB"
)


@dataclass
class Result:
    pid: int
    status: int
    stdout: str
    stderr: str
    processes: list

    @property
    def facts(self):
        """What a scenario reported, as lines of a name and a number."""
        return {name: int(value) for name, value in map(str.split, self.stdout.splitlines())}

    def __getitem__(self, fact):
        return self.facts[fact]

    @property
    def stats(self):
        """Trimtab's entry for the command's own process."""
        (entry,) = (process for process in self.processes if process["pid"] == self.pid)
        return entry

    @property
    def allocations(self):
        return self.stats["memory"]["allocations"]


def execute(command, *, env=None, check=True, timeout=60, stats=None, cwd=None):
    with subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            pytest.fail(f"{command} hung after printing {process.communicate()}")
    if process.returncode == SKIPPED:
        pytest.skip(stderr.strip())
    if check:
        assert process.returncode == 0, f"{command}\n{stdout}{stderr}"
    processes = json.loads(stats.read_text())["processes"] if stats else []
    return Result(process.pid, process.returncode, stdout, stderr, processes)


class Launcher:
    """`prefix` is a command that sets something up and then becomes the rest of its arguments."""

    def __init__(self, trimtab_command):
        self.trimtab_command = trimtab_command

    def plain(self, *command, prefix=(), **how):
        return execute([*prefix, *command], **how)

    def run(self, *command, prefix=(), options=(), **how):
        with tempfile.TemporaryDirectory() as directory:
            stats = Path(directory) / "stats.json"
            trimtab = [self.trimtab_command, "run", *options, "--stats", stats, "--"]
            return execute([*prefix, *trimtab, *command], stats=stats, **how)


class Scenarios:
    """`beneath` is the environment that chooses the allocator that was there, unless `env` does."""

    def __init__(self, launcher, program, beneath):
        self.launcher = launcher
        self.program = program
        self.beneath = beneath

    def with_libraries(self, *paths):
        """The environment that preloads these in front of the allocator beneath."""
        return {"LD_PRELOAD": ":".join([*map(str, paths), self.beneath["LD_PRELOAD"]])}

    def plain(self, *arguments, env=None, **how):
        return self.launcher.plain(self.program, *arguments, env=self.beneath | (env or {}), **how)

    def run(self, *arguments, env=None, **how):
        """Also proves that the heap served the large blocks, so that no test passes without it."""
        env = self.beneath | (env or {})
        result = self.launcher.run(self.program, *arguments, env=env, **how)
        assert result.stderr == ""
        assert result.allocations >= max(1, result["owed"] if env["LD_PRELOAD"] else 1)
        return result

    def same_as_plain(self, *arguments, **how):
        result = self.run(*arguments, **how)
        assert result.facts == self.plain(*arguments, **how).facts
        return result
