import json
import subprocess
import sys
from dataclasses import replace

import pytest

from bench.cases import Setup
from bench.contenders import CONTENDERS
from bench.errors import BenchError
from bench.rounds import verify

BY_NAME = {contender.name: contender for contender in CONTENDERS}


@pytest.fixture
def bench(source_dir, tmp_path):
    def run(arguments):
        command = [sys.executable, "-m", "bench", "--results", tmp_path / "results.json"]
        return subprocess.run(
            [*command, *arguments.split()], cwd=source_dir, capture_output=True, text=True
        )

    return run


@pytest.mark.usefixtures("build_dir")
def test_a_run_is_saved_merged_reported_and_plotted(bench, tmp_path):
    first = bench("--cases numpy --contenders glibc trimtab --rounds 2 --scale 0.04")
    assert first.returncode == 0, first.stderr
    second = bench("--cases start-up --quick --merge")
    assert second.returncode == 0, second.stderr

    saved = json.loads((tmp_path / "results.json").read_text())
    assert list(saved) == ["numpy", "start-up"]
    assert len(saved["numpy"]["samples"]["trimtab"]) == 2
    for sample in saved["numpy"]["samples"]["trimtab"]:
        assert 30e6 < sample["peak_live"] <= sample["peak_held"]
        assert sample["memory"] > 30e6
        assert 0 < sample["seconds"] < sample["process_seconds"]
    assert "the fastest peer" in second.stdout
    assert "`run` adds" in second.stdout
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--cases resnet51", 2, "'resnet51' matches none of: resnet50"),
        ("--rounds 0", 2, "must be positive"),
        ("--cases git --contenders tcmalloc", 1, "none of these contenders"),
        ("--report", 1, "cannot read results"),
    ],
)
def test_wrong_use_is_explained(bench, arguments, status, message):
    finished = bench(arguments)
    assert finished.returncode == status
    assert message in finished.stderr


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("mimalloc", {"LD_PRELOAD": "libabsent.so"}, "cannot be preloaded"),
        ("mimalloc", {}, "libmimalloc"),
        ("glibc-tuned", {}, "had no effect"),
        ("jemalloc-tuned", BY_NAME["jemalloc"].variables, "had no effect"),
    ],
)
def test_a_peer_that_is_not_in_effect_is_refused(tmp_path, name, variables, message):
    verify(BY_NAME[name], Setup(tmp_path))
    with pytest.raises(BenchError, match=message):
        verify(replace(BY_NAME[name], variables=variables), Setup(tmp_path))
