"""What the Python functions accept and refuse, and how they treat the interpreter."""

import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from fill_producers import Legacy, Relabelled
from torch._subclasses import FakeTensorMode

import trimtab

OPERATIONS = {
    "zero": trimtab.zero,
    "fill": lambda tensor: trimtab.fill(tensor, 3),
    "copy": lambda tensor: trimtab.copy(tensor, np.zeros((2, 2), np.float32)),
    "eye": trimtab.eye,
}


class NoCapsule:
    def __dlpack__(self, **options):
        return 5


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize(
    ("wrap", "error", "message"),
    [
        (read_only, (ValueError, BufferError), "read-?only"),
        (lambda a: Relabelled(a, device_type=2), ValueError, "is on CUDA device 0, but fills"),
        (lambda a: Relabelled(a, device_type=99), ValueError, "DLPack type 99 device 0"),
        (lambda a: Relabelled(a, major=2), ValueError, "DLPack version 2.x"),
        (lambda a: Relabelled(a, code=17, bits=4), ValueError, "not whole bytes"),
        (lambda a: Relabelled(a, flags=Relabelled.COPIED), BufferError, "writes would be lost"),
        (lambda a: a.view(">f4"), BufferError, "byte order"),
        (lambda a: torch.from_numpy(a).requires_grad_(), BufferError, "detach"),
        (lambda a: torch.from_numpy(a)._neg_view(), BufferError, "resolve_neg"),
        (lambda a: torch.from_numpy(a).to("meta"), (BufferError, RuntimeError), "meta"),
        (lambda a: a.tolist(), TypeError, "list has no __dlpack__"),
        (lambda a: NoCapsule(), TypeError, "no unused DLPack capsule"),
    ],
)
def test_a_destination_that_cannot_be_written_is_left_alone(operation, wrap, error, message):
    array = np.full((2, 2), 7, np.float32)
    with pytest.raises(error, match=message):
        OPERATIONS[operation](wrap(array))
    assert (array == 7).all()


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (np.ones((2, 3)), ValueError, "source is float64 and the destination is float32"),
        (np.ones((3, 2), "f4"), ValueError, r"shape \(3, 2\) does not broadcast to .* \(2, 3\)"),
        (np.ones((2, 2, 3), "f4"), ValueError, "does not broadcast"),
        (np.ones(0, "f4"), ValueError, "does not broadcast"),
        (Relabelled(np.ones((2, 3), "f4"), device_type=4), ValueError, "source is on OpenCL"),
        (torch.ones(3, dtype=torch.complex64).conj().imag, BufferError, "resolve_neg"),
    ],
)
def test_a_source_that_does_not_match_is_refused(source, error, message):
    array = np.zeros((2, 3), np.float32)
    with pytest.raises(error, match=message):
        trimtab.copy(array, source)
    assert not array.any()


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (300, ValueError, "^the value 300 is outside the range of int8$"),
        (-128.0 - 1.1, ValueError, "^the value -129.1 is outside"),
        (1 - 2j, ValueError, "^the value 1-2j has an imaginary part, which int8 cannot hold$"),
        ("1", TypeError, "one number, not str"),
        (np.ones(2), TypeError, "one number"),
        (torch.ones(2), TypeError, "one number"),
    ],
)
def test_a_bad_value_is_named_even_for_an_empty_tensor(value, error, message):
    with pytest.raises(error, match=message):
        trimtab.fill(np.empty(0, np.int8), value)


def with_storage_of(size):
    tensor = torch.ones(3, 2)[1:]
    tensor.untyped_storage().resize_(size)
    return tensor


def fake():
    with FakeTensorMode():
        return torch.ones(3, 2)[1:]


@pytest.mark.filterwarnings("ignore:Accessing the data pointer of FakeTensor")
@pytest.mark.parametrize("make", [lambda: with_storage_of(0), lambda: with_storage_of(23), fake])
def test_a_pytorch_view_without_memory_is_refused(make):
    as_source = partial(trimtab.copy, np.empty((2, 2), "f4"))
    for operation in [*OPERATIONS.values(), as_source]:
        with pytest.raises(BufferError, match="fake, freed or too short"):
            operation(make())
        operation(with_storage_of(24))


def test_eye_needs_a_matrix():
    with pytest.raises(ValueError, match=r"needs a matrix, but the tensor's shape is \(2, 2, 2\)"):
        trimtab.eye(np.empty((2, 2, 2)))


@pytest.mark.parametrize(
    "wrap",
    [
        read_only,
        Legacy,
        torch.from_numpy,
        lambda a: a[None, None],
        lambda a: Relabelled(a, device_type=3),
    ],
)
def test_sources_may_be_read_only_legacy_foreign_or_pinned(wrap):
    array = np.zeros((2, 3), np.int64)
    trimtab.copy(Legacy(array), wrap(np.arange(3)))
    assert array.tolist() == [[0, 1, 2]] * 2


def test_an_unknown_dtype_can_be_cleared_and_copied_but_not_filled():
    array = np.ones(4, np.int16)
    opaque = Relabelled(array, code=200)
    trimtab.copy(opaque, Relabelled(np.arange(4, dtype=np.int16), code=200))
    assert array.tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="cannot convert a value to DLPack type 200 of 16 bits"):
        trimtab.fill(opaque, 1)
    trimtab.zero(opaque)
    assert not array.any()


@pytest.mark.parametrize("wrap", [lambda a: a, Legacy])
def test_no_reference_is_kept_after_success_or_failure(wrap):
    array = np.empty(4, np.int8)
    before = sys.getrefcount(array)
    trimtab.fill(wrap(array), 1)
    with pytest.raises(ValueError, match="range"):
        trimtab.fill(wrap(array), 1000)
    assert sys.getrefcount(array) == before


def test_other_threads_run_during_a_large_fill():
    array = np.zeros(16 << 20, np.uint8)
    go, ran = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the GIL changes hands only where it is released.
    try:
        thread.start()
        go.set()
        for _ in range(1000):
            trimtab.fill(array, 1)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_a_buffer_that_cannot_be_had_is_a_memory_error():
    code = """
import resource, numpy, trimtab
array = numpy.zeros(1 << 30, numpy.uint8)
array[0] = 1
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (256 << 20),) * 2)
try:
    trimtab.copy(array, array[::-1])
except MemoryError as error:
    print(array[0], error)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "1 cannot allocate 1.0 GiB to copy between tensors that overlap\n"


def test_the_example_runs(source_dir):
    example = source_dir / "examples/python/fills.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert lines == ["1 0 0 7", "0 1 0 7", "0 0 1 7", "7 7 7 7", lines[4]]
    assert lines[4] == "refused: the value 1e+39 is outside the range of float32"
