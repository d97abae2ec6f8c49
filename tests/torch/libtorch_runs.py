"""Runs the programs that use libtorch, and reads what they print."""

import json
import os
import subprocess
from dataclasses import dataclass

# Large enough that every matrix is a large fill. There are 7 in each layer, and 2 more.
SMALL_LLAMA = "--layers 2 --width 128 --hidden 448 --kv-width 32 --vocabulary 1001".split()  # noqa: SIM905
MATRICES = 16


def run(*command, **variables):
    """Returns the standard output of a command that succeeds, and says nothing besides."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, ""), f"{command}\n{result.stdout}"
    return result.stdout


@dataclass
class HostRun:
    results: dict
    mapped: set
    stats: dict

    @classmethod
    def of(cls, output):
        *lines, stats = output.splitlines()
        mapped = {line.removeprefix("mapped ") for line in lines if line.startswith("mapped ")}
        results = dict(line.split(": ", 1) for line in lines if not line.startswith("mapped "))
        return cls(results, mapped, json.loads(stats.removeprefix("stats ")))

    @property
    def coverage(self):
        return self.stats["covered"].get("fills")

    @property
    def adapter(self):
        return self.stats["covered"].get("libtorch_adapter")

    @property
    def fills(self):
        return self.stats["fills"]

    def files_named(self, start):
        return {path for path in self.mapped if os.path.basename(path).startswith(start)}
