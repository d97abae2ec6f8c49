import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from libtorch_runs import SMALL_LLAMA, HostRun, run


@pytest.fixture(scope="session")
def libtorch(build_dir):
    """The one that the build has used: `make test LIBTORCH=FOLDER` names another."""
    found = json.loads((build_dir / "libtorch.json").read_text())
    adapter = build_dir / f"lib/torch/adapter/libtrimtab_torch-{found['version']}.so"
    return SimpleNamespace(folder=Path(found["folder"]), version=found["version"], adapter=adapter)


@pytest.fixture(scope="session")
def with_adapter(libtorch):
    """The variables with which a program finds the adapter."""
    return {"LD_LIBRARY_PATH": libtorch.adapter.parent}


@pytest.fixture(params=["adapter", "symbols"])
def route(request, with_adapter):
    """The variables for each way into libtorch."""
    return with_adapter if request.param == "adapter" else {}


@pytest.fixture(scope="session")
def host(build_dir):
    """Takes the steps of programs/host.c. A scenario's name stands for calling it."""

    def take_steps(*steps, under=(), **variables):
        words = []
        for step in steps:
            if step in ("enable", "close"):
                words.append(step)
            elif step == "open":
                words += ["open", build_dir / "lib/libtorch_scenarios.so"]
            else:
                words += ["open" if isinstance(step, Path) else "call", step]
        return HostRun.of(run(*under, build_dir / "bin/torch_host", *words, **variables))

    return take_steps


@pytest.fixture(scope="session")
def under_run(trimtab_command):
    return (trimtab_command, "run", "--")


@pytest.fixture(scope="session")
def plain_once(host):
    return host("open", "fill_once")


@pytest.fixture(scope="session")
def plain_llama(build_dir, tmp_path_factory):
    """What the C++ example prints without Trimtab, and a checkpoint of its weights."""
    checkpoint = tmp_path_factory.mktemp("llama") / "weights.bin"
    output = run(build_dir / "bin/llama", *SMALL_LLAMA, "--save", checkpoint)
    return json.loads(output) | {"checkpoint": checkpoint}


@pytest.fixture
def bare_prefix(build_dir, tmp_path):
    """An installation, which has no adapter yet. Its path needs quoting."""
    prefix = tmp_path / "a 'prefix'"
    run(shutil.which("cmake"), "--install", build_dir, "--prefix", prefix)
    return prefix
