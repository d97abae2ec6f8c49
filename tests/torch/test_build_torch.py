import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution

import pytest
from libtorch_runs import run


def test_one_command_gives_an_installation_its_adapter(bare_prefix, build_dir, libtorch, tmp_path):
    command = bare_prefix / "bin/trimtab"
    stats = tmp_path / "stats.json"
    # The build's own programs would bring the build's core along.
    program = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).layers_seed(0)"]
    program.append(build_dir / "lib/liblayers.so")

    def adapter_coverage():
        run(command, "run", "--stats", stats, "--", *program, XDG_CACHE_HOME=tmp_path)
        (process,) = json.loads(stats.read_text())["processes"]
        return process["covered"]["libtorch_adapter"]

    assert adapter_coverage() == f"none has been built for libtorch {libtorch.version}"
    # The build has run this command in full, which is slow. Here it only reads every source.
    adapter = run(command, "build-torch", libtorch.folder, CXXFLAGS="-M").strip()
    shutil.copy(libtorch.adapter, adapter)
    assert adapter_coverage() == "covered"


def test_the_adapter_cannot_bring_in_a_library_of_its_own(libtorch):
    dynamic = run("readelf", "--dynamic", libtorch.adapter, LC_ALL="C")
    assert "libtorch_cpu.so" in dynamic
    assert not re.search(r"\(R(UN)?PATH\)|cuda|libtrimtab_core", dynamic)


@pytest.fixture
def build_torch(trimtab_command, tmp_path):
    def attempt(*arguments, **variables):
        command = [trimtab_command, "build-torch", *arguments]
        environment = os.environ | variables
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return attempt


def test_an_interpreter_stands_for_its_pytorch(build_torch, tmp_path):
    torch = distribution("torch")
    result = build_torch("--output", "new/folder", sys.executable, CXX="echo", CXXFLAGS="-g -O1")
    arguments, adapter = result.stdout.splitlines()
    assert f"-isystem {torch.locate_file('torch/include')} -g -O1 " in arguments
    assert adapter == f"{tmp_path}/new/folder/libtrimtab_torch-{torch.version.split('+')[0]}.so"


def test_a_failed_build_leaves_the_old_adapter(build_torch, libtorch, tmp_path):
    old = tmp_path / libtorch.adapter.name
    old.write_text("old")
    result = build_torch("--output", ".", libtorch.folder, CXX="false")
    assert result.returncode == 125
    assert "does not build against libtorch" in result.stderr
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(old, "old")]


def test_wrong_use_names_its_cause(build_torch, libtorch, tmp_path):
    (tmp_path / "file").touch()
    for file in ("lib/libtorch_cpu.so", "lib/libc10.so", "include/ATen/TensorIterator.h"):
        for folder in ["old"] if file.startswith("include") else ["old", "runtime"]:
            (tmp_path / folder / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / file).touch()
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")

    for arguments, cause in [
        ([], "LIBTORCH is required"),
        (["nowhere"], "neither a folder nor a Python interpreter"),
        (["nowhere/python"], "there is no interpreter"),
        (["venv/bin/python"], "PyTorch is not installed for"),
        (["venv"], "has no lib/libtorch_cpu.so"),
        (["runtime"], "has no include/"),
        (["old"], "older than 2.10"),
        (["--output", "file/folder", libtorch.folder], "cannot write to"),
    ]:
        result = build_torch(*arguments)
        assert (result.returncode, result.stdout) == (2, "")
        assert re.fullmatch(f"trimtab: .*{cause}.*\n", result.stderr)

    result = build_torch(libtorch.folder, CXX="no-such-compiler")
    assert result.returncode == 127
    assert "no C++ compiler 'no-such-compiler'" in result.stderr
