"""Fills on NumPy arrays. PyTorch tensors work in the same way."""

import numpy as np

import trimtab

matrix = np.empty((4, 4), np.float32)
trimtab.eye(matrix)
trimtab.fill(matrix[:, 3], 7)
trimtab.copy(matrix[3], matrix[:, 3])  # The two overlap.
for row in matrix:
    print(*row.astype(int))

try:
    trimtab.fill(matrix, 1e39)
except ValueError as error:
    print("refused:", error)
