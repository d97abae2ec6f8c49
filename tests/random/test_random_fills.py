import os
import subprocess
import sys

import against_pytorch
import pytest
import torch


@pytest.fixture(scope="module")
def comparison(build_dir):
    return against_pytorch.Comparison(build_dir)


@pytest.mark.parametrize(("seed", "check"), list(enumerate(against_pytorch.CHECKS, start=100)))
def test_values_and_states_are_pytorchs(comparison, seed, check):
    comparison.seed(seed)
    check(comparison)


def test_the_same_with_pytorchs_baseline_kernels(build_dir, source_dir):
    """Its only other kernels for these fills are those for AVX2, which it runs under AVX-512."""
    if torch.backends.cpu.get_cpu_capability() == "DEFAULT":
        pytest.skip("the processor has no other instruction set")
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "default", "PYTHONPATH": str(source_dir)}
    command = [sys.executable, against_pytorch.__file__, build_dir]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("DEFAULT")
