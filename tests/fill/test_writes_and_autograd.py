"""Whatever writes into a PyTorch tensor has the effects of an in-place operation."""

import weakref

import numpy as np
import pytest
import torch

import trimtab
from trimtab.kernels import ArgumentError, Device

SOURCE = "kernel void twice(float a, const float* x, float* y) { y[index(0)] = a * x[index(0)]; }"
ONES = np.ones((2, 2), np.float32)

WRITES = {
    "zero": lambda _, t: trimtab.zero(t),
    "fill": lambda _, t: trimtab.fill(t, 3),
    "fill of a view": lambda _, t: trimtab.fill(t[0], 3),
    "copy": lambda _, t: trimtab.copy(t, ONES),
    "eye": lambda _, t: trimtab.eye(t),
    "read": lambda cpu, t: cpu.upload(ONES).read(t),
    "write": lambda cpu, t: cpu.from_dlpack(t).write(ONES),
    "copy_from": lambda cpu, t: cpu.from_dlpack(t).copy_from(cpu.upload(ONES)),
    "buffer's zero": lambda cpu, t: cpu.from_dlpack(t).zero(),
    "buffer of a buffer": lambda cpu, t: cpu.from_dlpack(cpu.from_dlpack(t)).zero(),
    "launch": lambda cpu, t: cpu.kernel(SOURCE, "twice")(
        4, 2, cpu.upload(ONES), cpu.from_dlpack(t)
    ),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@pytest.fixture(scope="module")
def cpu():
    with Device("cpu") as device:
        yield device


def sevens():
    return torch.full((2, 2), 7.0)


@each_write
def test_backward_refuses_a_saved_tensor_that_was_written(cpu, write):
    saved = sevens()
    loss = (torch.ones(2, 2, requires_grad=True) * saved).sum()
    write(cpu, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@each_write
def test_a_parameter_is_written_under_no_grad_only(cpu, write):
    weight = torch.nn.Parameter(sevens())
    with pytest.raises(BufferError):
        write(cpu, weight)
    with torch.no_grad():
        write(cpu, weight)
    assert weight[0, 0] != 7
    assert weight._version == 1


@each_write
def test_an_inference_tensor_is_written_in_inference_mode_only(cpu, write):
    with torch.inference_mode():
        tensor = sevens()
    with pytest.raises(RuntimeError, match="inference mode"):
        write(cpu, tensor)
    assert tensor[0, 0] == 7
    with torch.inference_mode():
        write(cpu, tensor)
    assert tensor[0, 0] != 7


def test_reads_and_refused_writes_are_no_change(cpu):
    tensor = sevens()
    buffer, kernel = cpu.from_dlpack(tensor), cpu.kernel(SOURCE, "twice")
    trimtab.copy(ONES.copy(), tensor)
    cpu.upload(ONES).copy_from(buffer)
    kernel(4, 2, buffer, cpu.upload(tensor))
    with pytest.raises(ValueError, match="range"):
        trimtab.fill(tensor, 1e300)
    with pytest.raises(ArgumentError):
        kernel(4, 2, buffer, buffer, buffer)
    assert tensor._version == 0


def test_a_dropped_buffer_lets_go_of_the_tensor(cpu):
    tensor = sevens()
    alive = weakref.ref(tensor)
    buffer = cpu.from_dlpack(tensor)
    buffer.zero()
    del tensor, buffer
    assert alive() is None
