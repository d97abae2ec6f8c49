"""How a value becomes an element, against PyTorch, NumPy and ml_dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
from fill_producers import Relabelled
from hypothesis import given, settings
from hypothesis import strategies as st

import trimtab

pytestmark = pytest.mark.filterwarnings("ignore:.*is experimental")
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)

SMALL_FLOATS = [
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
]
COMPLEX = [torch.complex32, torch.complex64, torch.complex128]
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def bits(tensor):
    return tensor.view(torch.uint8).tolist()


def assert_as_in_pytorch(dtype, value):
    ours, theirs = torch.empty(3, dtype=dtype), torch.empty(3, dtype=dtype)
    try:
        theirs.fill_(value)
    except RuntimeError:
        with pytest.raises(ValueError, match=r"outside the range|imaginary part"):
            trimtab.fill(ours, value)
    else:
        trimtab.fill(ours, value)
        assert bits(ours) == bits(theirs), value


def around_each_boundary(numbers):
    """Each number, the ties between them, and what lies just beside those."""
    numbers = np.unique(numbers[np.isfinite(numbers)])
    ties = (numbers[:-1] + numbers[1:]) / 2
    if len(ties) > 256:
        chosen = np.r_[0:20, 20 : len(ties) : 211, len(ties) // 2 - 10 : len(ties) // 2 + 10, -20:0]
        numbers, ties = numbers[chosen], ties[chosen]
    nudges = [1, 1 - 2**-50, 1 + 2**-50, 1 - 2**-23, 1 + 2**-23]
    return [*numbers.tolist(), *np.outer(ties, nudges).ravel().tolist()]


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_small_floats_round_as_in_pytorch(dtype):
    codes = torch.arange(256**dtype.itemsize).to({1: torch.uint8, 2: torch.int16}[dtype.itemsize])
    largest = torch.finfo(dtype).max
    beyond = [math.nextafter(largest, math.inf), -2 * largest, 1e300, math.inf, -math.inf]
    for value in around_each_boundary(codes.view(dtype).double().numpy()) + beyond:
        assert_as_in_pytorch(dtype, value)


@pytest.mark.parametrize("dtype", [*SMALL_FLOATS, torch.float32, torch.float64], ids=str)
def test_nan_stays_nan(dtype):
    tensor = torch.empty(3, dtype=dtype)
    trimtab.fill(tensor, math.nan)
    assert tensor.double().isnan().all()


@seeded
@pytest.mark.parametrize("dtype", [torch.bool, torch.float32, torch.float64, *COMPLEX], ids=str)
@given(
    st.floats(allow_nan=False)
    | st.floats(-7e4, 7e4)
    | st.integers(-(2**63), 2**64 - 1)
    | st.complex_numbers(allow_nan=False)
    | st.complex_numbers(max_magnitude=100)
)
def test_wide_types_convert_as_in_pytorch(dtype, value):
    assert_as_in_pytorch(dtype, value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64], ids=str)
def test_an_integer_is_not_rounded_to_a_double_first(dtype):
    assert_as_in_pytorch(dtype, 2**60 + 2**36 + 1)
    assert_as_in_pytorch(dtype, 2**60 + 2**52 + 1)
    assert_as_in_pytorch(dtype, 2**30 + 2**22 + 1)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_convert_as_in_numpy(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [edge + step for edge in (low, 0, high) for step in (-1, 0, 1)]
    floats = [edge + step for edge in (low, 0, high) for step in (-1.0, -0.5, 0.0, 0.9, 1.0)]
    for value in [*edges, *floats, True, 10**400, -1e30, math.inf, math.nan]:
        array = np.full(3, 5, dtype)
        try:
            expected = np.array([value] * 3, dtype)
        except (OverflowError, ValueError):
            expected = array.copy()
            with pytest.raises(ValueError, match="outside the range"):
                trimtab.fill(array, value)
        else:
            trimtab.fill(array, value)
        assert np.array_equal(array, expected), value


@pytest.mark.parametrize(
    ("name", "code", "width"),
    [
        ("float8_e3m4", 7, 8),
        ("float8_e4m3", 8, 8),
        ("float8_e4m3b11fnuz", 9, 8),
        ("float6_e2m3fn", 15, 6),
        ("float6_e3m2fn", 16, 6),
        ("float4_e2m1fn", 17, 4),
    ],
)
def test_formats_that_pytorch_lacks_round_as_in_ml_dtypes(name, code, width):
    dtype = getattr(ml_dtypes, name)
    numbers = np.arange(2**width, dtype=np.uint8).view(dtype).astype(np.float64)
    array = np.empty(3, np.uint8)
    tensor = Relabelled(array, code=code, bits=width, flags=Relabelled.PADDED)
    # Values that float32 holds, since ml_dtypes may round by way of it.
    for value in np.float32(around_each_boundary(numbers)).tolist():
        trimtab.fill(tensor, value)
        assert array.tobytes() == np.full(3, value).astype(dtype).tobytes(), value
    with pytest.raises(ValueError, match=f"outside the range of {name}$"):
        trimtab.fill(tensor, float(ml_dtypes.finfo(dtype).max) + 0.01)


def test_a_pair_of_bfloat16_is_converted_part_by_part():
    array = np.empty(1, np.uint32)
    trimtab.fill(Relabelled(array, code=18), 0.1 - 3j)
    assert array.tobytes() == np.array([0.1, -3], ml_dtypes.bfloat16).tobytes()


def test_packed_pairs_of_float4_get_the_value_twice():
    tensor = torch.empty(3, dtype=torch.float4_e2m1fn_x2)
    trimtab.fill(tensor, -1.5)
    assert bits(tensor) == [0xBB] * 3
    with pytest.raises(ValueError, match=r"one number in each element.* float4_e2m1fn x 2"):
        trimtab.eye(tensor.view(1, 3))


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (np.int64(2**62 + 1), "i8", 2**62 + 1),
        (torch.tensor(2**62 + 1), "i8", 2**62 + 1),
        (np.array([2**62 + 1]), "i8", 2**62 + 1),
        (torch.tensor(2**63 + 1, dtype=torch.uint64), "u8", 2**63 + 1),
        (np.True_, "f4", 1),
        (np.float16(0.5), "f8", 0.5),
        (torch.tensor(0.5), "f8", 0.5),
        (np.complex64(1 + 2j), "c16", 1 + 2j),
        (np.array(1 + 2j), "c8", 1 + 2j),
        (2**100, "f4", 2.0**100),
        (-(10**400), "?", True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_kind_of_number_is_a_value(value, dtype, expected):
    array = np.zeros(2, dtype)
    trimtab.fill(array, value)
    assert array.tolist() == [expected] * 2


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint16, *SMALL_FLOATS, *COMPLEX], ids=str)
def test_every_operation_on_a_strided_pytorch_tensor(dtype):
    generator = torch.Generator().manual_seed(0)
    noise = torch.randint(2, (2, 37, 41 * dtype.itemsize), generator=generator, dtype=torch.uint8)

    def check(ours, theirs):
        actual, expected = noise[0].clone().view(dtype), noise[0].clone().view(dtype)
        ours(actual[1:, ::2].T)
        theirs(expected[1:, ::2].T)
        assert bits(actual) == bits(expected)

    source = noise[1].view(dtype)[:21, :36]
    check(trimtab.zero, lambda t: t.fill_(0))
    check(lambda t: trimtab.fill(t, 2), lambda t: t.fill_(2))
    check(lambda t: trimtab.copy(t, source), lambda t: t.copy_(source))
    check(trimtab.eye, lambda t: t.fill_(0).diagonal().fill_(1))
