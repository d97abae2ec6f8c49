"""Prints a digest of seeded NumPy results, and how impossible requests were refused before them."""

import hashlib
import json

import numpy as np

refusals = []
kept = np.arange(1 << 20)
for request in (np.empty, np.zeros, lambda count: kept.resize(count, refcheck=False)):
    try:
        request(1 << 55)
    except MemoryError as error:
        refusals.append(("MemoryError", str(error)))

digest = hashlib.sha256(kept)
random = np.random.default_rng(1)
for rows in (130, 2000, 515, 2900, 64):
    x = random.standard_normal((rows, 1001))
    y = np.zeros_like(x)
    y[::3] = np.tanh(x[::3]) * x[::3] + 1
    grown = x[: rows // 2].copy()
    grown.resize((rows, 1001), refcheck=False)
    for result in (y @ x[:64].T, np.sort(x + y + grown)[:, ::50], np.fft.rfft(x[:64]), y.sum(0)):
        digest.update(np.ascontiguousarray(result))
print(json.dumps({"digest": digest.hexdigest(), "refusals": refusals}))
