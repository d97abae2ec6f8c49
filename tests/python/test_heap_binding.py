import copy
import gc
import threading

import numpy as np
import pytest

import trimtab

MIB = 2**20


@pytest.fixture
def heap():
    return trimtab.Heap(limit="64MiB")


@pytest.mark.parametrize(("size", "length"), [(0, 0), (100, 100), ("3MiB", 3 * MIB)])
def test_a_block_is_writable_bytes(heap, size, length):
    block = heap.allocate(size)
    with memoryview(block) as view:
        assert (len(block), view.nbytes, view.format) == (length, length, "B")
        view[:] = b"x" * length
    assert bytes(block) == b"x" * length


def test_numpy_shares_a_block_and_keeps_it_and_its_heap_alive():
    block = trimtab.Heap().allocate("4MiB", zeroed=True)
    address = block.address
    array = np.frombuffer(block, np.float32)
    del block
    gc.collect()
    array += 1
    assert array.ctypes.data == address
    assert array.sum() == MIB


def test_zeroed_blocks_are_zero_when_memory_is_reused(heap):
    np.frombuffer(heap.allocate(MIB), np.uint8)[:] = 1
    assert bytes(heap.allocate(MIB, zeroed=True)) == bytes(MIB)


def test_collection_frees_a_block(heap):
    block = heap.allocate("4MiB")
    assert heap.stats()["live"] == 4 * MIB
    del block
    assert heap.stats()["live"] == 0


def test_with_frees_a_block_and_lets_an_error_through(heap):
    with pytest.raises(KeyError), heap.allocate("4MiB") as block:
        raise KeyError
    assert heap.stats()["live"] == 0
    assert "freed" in repr(block)


@pytest.mark.parametrize(
    "use", [memoryview, len, lambda b: b.address, lambda b: b.resize(8), lambda b: b.__enter__()]
)
def test_use_after_free_raises(heap, use):
    block = heap.allocate(100)
    block.free()
    block.free()
    with pytest.raises(ValueError, match="has been freed"):
        use(block)


@pytest.mark.parametrize("change", [lambda b: b.free(), lambda b: b.resize(MIB)])
def test_a_block_stays_put_until_its_last_view_goes(heap, change):
    block = heap.allocate(100, zeroed=True)
    views = [memoryview(block), np.frombuffer(block, np.uint8)]
    while views:
        with pytest.raises(BufferError, match="while a memoryview or an array uses it"):
            change(block)
        assert bytes(views.pop()) == bytes(100)
    change(block)


@pytest.mark.parametrize("alignment", [1, 16, 64, 4096, 2 * MIB])
def test_resizing_keeps_the_contents_and_the_alignment(heap, alignment):
    random = np.random.default_rng(0)
    block = heap.allocate(10, alignment=alignment)
    for size in (5000, 3 * MIB, 9 * MIB, 300_000, 20, 0, 40):
        contents = random.bytes(len(block))
        memoryview(block)[:] = contents
        block.resize(size)
        assert len(block) == size
        assert block.address % alignment == 0
        assert bytes(block).startswith(contents[:size])
    block.free()
    assert heap.stats()["live"] == 0


@pytest.mark.parametrize("alignment", [16, 4096])
def test_beyond_the_limit_is_a_memory_error_that_loses_nothing(heap, alignment):
    block = heap.allocate(3, alignment=alignment)
    memoryview(block)[:] = b"abc"
    with pytest.raises(MemoryError, match="limit"):
        heap.allocate("65MiB")
    with pytest.raises(MemoryError, match="limit"):
        block.resize("65MiB")
    assert bytes(block) == b"abc"


def test_an_impossible_request_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"\d"):
        trimtab.Heap().allocate(2**62)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda heap: heap.allocate(-1), ValueError, "negative"),
        (lambda heap: heap.allocate("lots"), ValueError, "'lots' is not a size"),
        (lambda heap: heap.allocate(1.5), TypeError, "not float"),
        (lambda heap: heap.allocate(2**64), OverflowError, "address space"),
        (lambda heap: heap.allocate(8, alignment=48), ValueError, "power of two"),
        (lambda heap: trimtab.Heap(0), ValueError, "None for no limit"),
        (lambda heap: trimtab.Block(), TypeError, "Block"),
        (lambda heap: memoryview(trimtab.Block.__new__(trimtab.Block)), TypeError, "allocate"),
        (lambda heap: copy.copy(heap.allocate(8)), TypeError, "Block"),
    ],
)
def test_bad_input_is_named(heap, call, error, message):
    with pytest.raises(error, match=message):
        call(heap)


@pytest.mark.parametrize("release", [trimtab.Heap.release, lambda heap: trimtab.release()])
def test_release_gives_cached_memory_back(heap, release):
    heap.allocate("8MiB").free()
    assert release(heap) >= 8 * MIB
    stats = heap.stats()
    assert stats.keys() == trimtab.HeapStats.__required_keys__
    assert (stats["held"], stats["peak_live"], stats["allocations"]) == (0, 8 * MIB, 1)


def test_a_block_cannot_be_used_while_another_thread_resizes_it(heap):
    block = heap.allocate("8MiB", alignment=4096)
    memoryview(block)[:3] = b"abc"
    done = threading.Event()

    def resize():
        for _ in range(10_000):
            if done.is_set():
                return
            block.resize("8MiB")

    thread = threading.Thread(target=resize)
    thread.start()
    try:
        # This thread can only meet a resize in progress if the resize lets go of the GIL.
        with pytest.raises(BufferError, match="another thread is resizing"):  # noqa: PT012
            while thread.is_alive():
                assert block.address % 4096 == 0
    finally:
        done.set()
        thread.join()
    assert bytes(block)[:3] == b"abc"
