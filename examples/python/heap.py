"""A heap with a limit, from Python."""

import trimtab

heap = trimtab.Heap(limit="64MiB")

with heap.allocate("8MiB", zeroed=True) as block:
    # numpy.frombuffer and torch.frombuffer take a block too, without a copy.
    with memoryview(block).cast("f") as weights:
        weights[0] = 1.0
    block.resize("32MiB")

    try:
        block.resize("128MiB")
    except MemoryError as error:
        print("refused:", error)
    print("live:", heap.stats()["live"] // 2**20, "MiB")
