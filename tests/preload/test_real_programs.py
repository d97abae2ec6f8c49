"""Real programs give the same bits under `trimtab run`, and survive an impossible request."""

import functools
import json
import os
import random
import shutil
import sys

import pytest
from preload_harness import MIB, PROGRAMS


@pytest.fixture(scope="module")
def plain_and_run(launcher):
    @functools.cache
    def both(script):
        command = (sys.executable, PROGRAMS / script)
        return launcher.plain(*command, timeout=180), launcher.run(*command, timeout=180)

    return both


@pytest.mark.parametrize(
    ("script", "library"),
    [
        ("numpy_arithmetic.py", "numpy"),
        ("torch_training.py", "pytorch"),
        ("onnx_inference.py", "onnxruntime"),
    ],
)
def test_results_are_bit_identical(plain_and_run, script, library):
    plain, result = plain_and_run(script)
    assert json.loads(result.stdout)["digest"] == json.loads(plain.stdout)["digest"]
    assert result.stderr == plain.stderr
    if result.stats["covered"][library] != "covered":
        assert (library, os.uname().machine) == ("pytorch", "aarch64")
        pytest.skip("PyTorch on AArch64 has an allocator of its own")
    # Each program has this much in tensors at once, and far less in anything else.
    assert result.stats["memory"]["peak_live"] >= 48 * MIB


@pytest.mark.parametrize(
    ("script", "error"),
    [("numpy_arithmetic.py", "MemoryError"), ("torch_training.py", "RuntimeError")],
)
def test_an_impossible_tensor_raises_as_without_trimtab(plain_and_run, script, error):
    plain, result = (json.loads(each.stdout)["refusals"] for each in plain_and_run(script))
    assert result == plain
    assert [kind for kind, _ in result] == [error] * 3


def test_data_loader_workers_are_served_by_the_heap(plain_and_run):
    plain, result = (json.loads(each.stdout) for each in plain_and_run("torch_training.py"))
    assert plain["workers_served"] == 0
    assert result["workers_served"] == result["workers"] == 4


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def served(result):
    return sum(entry["memory"]["allocations"] for entry in result.processes)


def test_gcc_writes_the_same_object_file(launcher, tmp_path):
    command = (tool("g++"), "-std=c++20", "-O2", "-c", PROGRAMS / "plugin.cpp", "-o")
    launcher.plain(*command, tmp_path / "plain.o")
    result = launcher.run(*command, tmp_path / "run.o")
    assert (tmp_path / "run.o").read_bytes() == (tmp_path / "plain.o").read_bytes()
    assert served(result) > 0


def test_git_commits_packs_and_clones(launcher, tmp_path):
    tool("git")
    script = """
        git init -q -b main origin && cd origin
        for version in ../../version*; do
            cp "$version" data && git add data && git commit -qm data
        done
        git gc -q --aggressive && git clone -q --no-local . ../clone && cd ../clone
        git fsck --strict && git log --stat && cksum data
    """
    env = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": 1}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {
            f"GIT_{role}_NAME": "test",
            f"GIT_{role}_EMAIL": "test@example.invalid",
            f"GIT_{role}_DATE": "2020-01-01T00:00:00Z",
        }
    data = random.Random(1).randbytes(2 * MIB)
    for version in range(1, 3):
        (tmp_path / f"version{version}").write_bytes(data[: version * MIB])
    for name in ("plain", "run"):
        (tmp_path / name).mkdir()
    plain = launcher.plain("sh", "-ec", script, env=env, cwd=tmp_path / "plain")
    result = launcher.run("sh", "-ec", script, env=env, cwd=tmp_path / "run")
    assert result.stdout == plain.stdout
    assert (tmp_path / "run/clone/data").read_bytes() == data
    assert served(result) > 0
