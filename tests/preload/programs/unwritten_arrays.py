"""Makes and drops arrays at random, and prints for each np.empty whether it held only zeros."""

import random
import sys

import numpy as np

# Holes for Python's small blocks, which would otherwise land among the arrays as chance has it.
spacers = [bytearray(8000) for _ in range(100)][1::2]
pick = random.Random(int(sys.argv[1]))
largest = pick.choice([1 << 20, 6 << 20, 48 << 20])
source = np.ones(largest, np.uint8)
live = [None] * 6
answers = bytearray(120)
for step in range(len(answers)):
    size = pick.randrange(largest // 6, largest)
    slot = pick.randrange(len(live))
    if pick.random() < 0.2:
        for index in range(len(live)):
            live[index] = None
    elif pick.random() < 0.5:
        live[slot] = source[:size] + source[:size]
    else:
        live[slot] = np.empty(size, np.uint8)
        answers[step] = not live[slot].max()
        live[slot].fill(1)
print("".join(map(str, answers)))
