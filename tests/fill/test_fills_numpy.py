"""Fills on every kind of view, against NumPy. Whole buffers are compared, to show stray writes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import trimtab

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
seeded = settings(max_examples=120, derandomize=True, database=None, deadline=None)
dtypes = st.sampled_from(DTYPES).map(np.dtype)
# Around the sides of the squares that are transposed in registers.
lengths = st.sampled_from([0, 1, 1, 2, 3, 3, 4, 5, 8, 9, 16, 17, 35])
shapes = st.lists(lengths, max_size=4).filter(lambda shape: np.prod(shape) < 20_000)


def noise(size, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8).copy()


class View:
    """A strided view that can be laid over any buffer."""

    def __init__(self, dtype, shape, strides, start):
        self.dtype, self.shape = dtype, tuple(shape)
        self.strides = [stride * dtype.itemsize for stride in strides]
        reaches = [max(n - 1, 0) * stride for n, stride in zip(shape, self.strides, strict=True)]
        self.offset = start - sum(reach for reach in reaches if reach < 0)
        self.end = start + sum(map(abs, reaches)) + dtype.itemsize + 64

    def over(self, buffer):
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)

    def overlaps_itself(self):
        grid = np.indices(self.shape)
        places = sum((i * stride for i, stride in zip(grid, self.strides, strict=True)), 0)
        return np.unique(places).size < np.prod(self.shape)

    def __repr__(self):
        return f"View({self.dtype}, {self.shape}, {self.strides}, {self.offset})"


@st.composite
def views(draw, dtype, shape):
    """Permuted, sliced and reversed, or with any strides at all, and at any alignment."""
    if draw(st.integers(0, 3)) == 3:
        strides = [draw(st.integers(-9, 9)) for _ in shape]
    else:
        strides, size = [0] * len(shape), 1
        for axis in draw(st.permutations(range(len(shape))))[::-1]:
            strides[axis] = size * draw(st.sampled_from([1, 1, 1, 1, -1, 2, -3]))
            size = abs(strides[axis]) * shape[axis] + draw(st.sampled_from([0, 0, 0, 1]))
    return View(dtype, shape, strides, draw(st.integers(0, 70)))


def tensors(shapes):
    return st.tuples(dtypes, shapes).flatmap(lambda pair: views(*pair))


def assert_same_effect(size, ours, theirs):
    actual = noise(size)
    expected = actual.copy()
    ours(actual)
    theirs(expected)
    assert np.array_equal(actual, expected)


@seeded
@given(tensors(shapes))
def test_zero(view):
    assert_same_effect(
        view.end, lambda b: trimtab.zero(view.over(b)), lambda b: view.over(b).fill(0)
    )


@seeded
@given(tensors(shapes), st.floats(0, 127))
def test_fill(view, value):
    value = complex(value, -3.3) if view.dtype.kind == "c" else value
    assert_same_effect(
        view.end, lambda b: trimtab.fill(view.over(b), value), lambda b: view.over(b).fill(value)
    )


@seeded
@given(tensors(st.tuples(lengths, lengths)))
def test_eye(view):
    if view.overlaps_itself():
        with pytest.raises(ValueError, match="share one place"):
            trimtab.eye(view.over(noise(view.end)))
    else:
        eye = np.eye(*view.shape, dtype=view.dtype)
        assert_same_effect(
            view.end, lambda b: trimtab.eye(view.over(b)), lambda b: np.copyto(view.over(b), eye)
        )


def raw(array):
    return array.view(f"V{array.itemsize}")


@settings(seeded, max_examples=400)
@given(st.data(), dtypes, shapes, st.booleans())
def test_copy_with_broadcasting_and_overlap(data, dtype, shape, one_buffer):
    to = data.draw(views(dtype, shape))
    kept = shape[data.draw(st.sampled_from([0, 0, 0, 1])) :]
    source = data.draw(views(dtype, [data.draw(st.sampled_from([n, n, n, 1])) for n in kept]))
    size = max(to.end, source.end)
    other = noise(size, seed=1)

    def read(buffer):
        return source.over(buffer if one_buffer else other)

    actual, expected = noise(size), noise(size)
    try:
        trimtab.copy(to.over(actual), read(actual))
    except ValueError as error:
        refusal = str(error)
    else:
        # Where the destination overlaps itself, every element must still hold its own source.
        wanted = np.broadcast_to(raw(read(expected)), shape).copy()
        assert raw(to.over(actual)).tobytes() == wanted.tobytes()
        np.copyto(raw(to.over(expected)), wanted)
        refusal = None
    assert refusal is None or ("share one place" in refusal and to.overlaps_itself())
    assert np.array_equal(actual, expected)


LARGE_VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-1],
    "inner block": lambda a: a[1:-1, 3:-2],
    "every other column": lambda a: a[:, ::2],
    "three columns": lambda a: a[:, 1:4],
}


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16"])
@pytest.mark.parametrize("name", LARGE_VIEWS)
def test_views_large_enough_for_threads_and_tiles(name, dtype):
    dtype = np.dtype(dtype)
    shape = (1031, 2053 // dtype.itemsize + 130)
    size = shape[0] * shape[1] * dtype.itemsize

    def view(buffer):
        return LARGE_VIEWS[name](buffer.view(dtype).reshape(shape))

    def check(ours, value):
        assert_same_effect(size, lambda b: ours(view(b)), lambda b: np.copyto(view(b), value))

    source = view(noise(size, seed=1))
    check(trimtab.zero, dtype.type(0))
    check(lambda t: trimtab.fill(t, 7), dtype.type(7))
    check(trimtab.eye, np.eye(*source.shape, dtype=dtype))
    for order in "CF":
        check(lambda t, order=order: trimtab.copy(t, source.copy(order)), source)
    packed = np.empty(source.shape, dtype)
    trimtab.copy(packed, source)
    assert packed.tobytes() == source.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
@pytest.mark.parametrize("axes", [(0, 3, 1, 2), (0, 2, 3, 1), (3, 2, 1, 0), (1, 0, 2, 3)])
@pytest.mark.parametrize("shape", [(4, 3, 130, 131), (4, 130, 131, 3), (3, 70, 33, 67)])
def test_images_change_their_order_of_axes(shape, axes, dtype):
    source = noise(np.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)
    destination = np.empty(source.transpose(axes).shape, dtype)
    trimtab.copy(destination, source.transpose(axes))
    assert np.array_equal(destination, source.transpose(axes))


def test_rows_long_enough_to_be_shared_out_singly():
    array = np.zeros((2, (8 << 20) + 3), np.uint8)
    trimtab.fill(array[:, 1:-1], 9)
    assert np.array_equal(array[:, 1:-1].min(axis=1), [9, 9])
    row = noise(array.shape[1] - 2)
    trimtab.copy(array[:, 1:-1], row)
    assert (array[:, 1:-1] == row).all()
    assert not array[:, [0, -1]].any()


def test_a_matrix_is_transposed_in_place_through_a_counted_buffer():
    matrix = np.arange(500 * 500).reshape(500, 500)
    expected = matrix.T.copy()
    before = trimtab.stats()["writes"]
    trimtab.copy(matrix, matrix.T)
    after = trimtab.stats()["writes"]
    assert np.array_equal(matrix, expected)
    change = {key: after[key] - before[key] for key in after}
    assert change == {"calls": 1, "bytes": matrix.nbytes, "staged": matrix.nbytes}


@pytest.mark.parametrize(("to", "source"), [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])])
def test_a_large_shift_needs_no_buffer(to, source):
    array = np.arange(1 << 19)
    staged = trimtab.stats()["writes"]["staged"]
    trimtab.copy(array[to], array[source])
    assert np.array_equal(array[to], np.arange(1 << 19)[source])
    assert trimtab.stats()["writes"]["staged"] == staged


def test_interleaved_axes_are_refused_only_if_they_meet():
    buffer = np.zeros(30, np.int8)
    source = np.arange(1, 7, dtype=np.int8).reshape(3, 2)
    trimtab.copy(as_strided(buffer, (3, 2), (2, 3)), source)
    assert buffer[:8].tolist() == [1, 0, 3, 2, 5, 4, 0, 6]
    with pytest.raises(ValueError, match="share one place"):
        trimtab.copy(as_strided(buffer, (3, 2), (3, 6)), source)
