"""Runs the Python and the C++ program, under each contender."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.environment import plain_environment
from bench.errors import BenchError
from bench.process import run_process
from bench.suite import Case, Measurement, Setup

PLAIN, RUN, DEFERRED, SKIP = "plain", "trimtab", "deferred_init", "skip_init"
SYMBOLS, WRITE = "no-adapter", "bare-write"
META, META_RUN, DEFERRED_RUN = "meta", "meta+run", "deferred_init+run"
PYTHON, CPP, LOAD, TINY = "construct-python", "construct-c++", "load-python", "tiny-draws"
DRAWS = ("uniform_", "normal_")

# Llama 3.1 8B's. The scale multiplies both.
_LAYERS = 32
_VOCABULARY = 128_256


def _shape(setup: Setup, layers: int = _LAYERS) -> list[str]:
    return ["--layers", str(setup.scaled(layers)), "--vocabulary", str(setup.scaled(_VOCABULARY))]


def _python(setup: Setup, *arguments: str) -> list[str]:
    return [setup.python, "-m", "bench.startup.program", *arguments]


def _run(command: Sequence[str], setup: Setup, adapter: bool = False) -> dict[str, Any]:
    environment = plain_environment() | {"PYTHONPATH": str(setup.build_dir / "python")}
    if adapter:
        folders = [str(setup.build_dir / "lib/torch/adapter"), environment.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    finished = run_process(command, environment)
    return {**json.loads(finished.output), "memory": finished.peak_rss}


def _run_under_trimtab(
    command: Sequence[str], setup: Setup, adapter: bool = False
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.json")
        report = _run(setup.trimtab_run(command, "--stats", str(stats)), setup, adapter)
        covered = json.loads(stats.read_text())["processes"][-1]["covered"]
    if covered["fills"] != "covered":
        raise BenchError(f"the fills are not covered: {covered['fills']}")
    if (covered.get("libtorch_adapter") == "covered") != adapter:
        raise BenchError(f"the adapter must {'' if adapter else 'not '}be in use: {covered}")
    return report


def _construction(report: dict[str, Any]) -> Measurement:
    first, second = report["construct"]
    sample = {"seconds": first, "second": second}
    return sample | {name: report[name] for name in ("memory", "next_draw")}, report["digest"]


def _construct_in_python(contender: str, setup: Setup) -> Measurement:
    if contender == WRITE:
        return _construction(_run(_python(setup, "write", *_shape(setup)), setup))
    block = ["--block", contender] if contender in (DEFERRED, SKIP) else []
    command = _python(setup, "construct", *_shape(setup), *block)
    return _construction((_run_under_trimtab if contender == RUN else _run)(command, setup))


def _construct_in_cpp(contender: str, setup: Setup) -> Measurement:
    command = [setup.program("llama"), "--builds", "2", *_shape(setup)]
    command += ["--skip-init"] if contender == SKIP else []
    if contender == PLAIN:
        return _construction(_run(command, setup))
    return _construction(_run_under_trimtab(command, setup, adapter=contender != SYMBOLS))


def _load(contender: str, setup: Setup) -> Measurement:
    block = ["--block", DEFERRED] if contender in (DEFERRED, DEFERRED_RUN) else []
    command = _python(setup, "load", *_shape(setup, _LAYERS // 2), *block)
    report = (_run_under_trimtab if contender in (META_RUN, DEFERRED_RUN) else _run)(command, setup)
    construct, load = report["construct"][0], report["load"]
    sample = {"seconds": construct + load, "construct": construct, "load": load}
    return sample | {"memory": report["memory"]}, report["digest"]


def _tiny_draws(contender: str, setup: Setup) -> Measurement:
    report = (_run_under_trimtab if contender == RUN else _run)(_python(setup, "tiny"), setup)
    return {name: report[name] for name in DRAWS}, str(report["next_draw"])


CASES = [
    Case(PYTHON, [PLAIN, RUN, WRITE, DEFERRED, SKIP], _construct_in_python),
    Case(CPP, [PLAIN, RUN, SYMBOLS, SKIP], _construct_in_cpp),
    Case(LOAD, [META, DEFERRED, META_RUN, DEFERRED_RUN], _load, repeats=2),
    Case(TINY, [PLAIN, RUN], _tiny_draws, repeats=4),
]
