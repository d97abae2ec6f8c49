"""Runs a program written with Google Benchmark."""

import json
from collections.abc import Mapping
from typing import Any

from bench.errors import BenchError
from bench.process import run_process


def run_benchmarks(
    program: str, pattern: str, seconds_each: float, environment: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Returns the JSON row of each benchmark whose name matches the regular expression."""
    command = [program, f"--benchmark_filter={pattern}", f"--benchmark_min_time={seconds_each}"]
    output = run_process([*command, "--benchmark_format=json"], environment).output
    if not output.strip():
        raise BenchError(f"{program} has no benchmark that matches {pattern}")
    rows: list[dict[str, Any]] = json.loads(output)["benchmarks"]
    for row in rows:
        if row.get("error_occurred"):
            raise BenchError(f"{row['name']}: {row['error_message']}")
    return rows
