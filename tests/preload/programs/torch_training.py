"""Trains with workers that are forked for each epoch, and prints a digest of losses and weights."""

import ctypes
import hashlib
import json
import os

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


def heap_allocations():
    stats = getattr(ctypes.CDLL(None), "trimtab_stats", None)
    if stats is None:
        return 0
    text = ctypes.create_string_buffer(4096)
    stats(text, ctypes.c_size_t(len(text)))
    return json.loads(text.value)["memory"]["allocations"]


class Crops(Dataset):
    def __init__(self):
        self.images = torch.randn(64, 3, 160, 160)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        before = heap_allocations()
        noisy = self.images[index] + torch.randn(3, 160, 160)
        # NumPy's blocks come from malloc on every platform.
        served = noisy.numpy().copy().size > 0 and heap_allocations() > before
        return noisy[:, :96, :96], index % 10, os.getpid(), served


torch.manual_seed(1)
torch.set_num_threads(2)

refusals = []
for request in (torch.empty, torch.zeros, torch.ones(1 << 20).resize_):
    try:
        request(1 << 55)
    except RuntimeError as error:
        refusals.append(("RuntimeError", str(error).splitlines()[0]))

model = nn.Sequential(
    *(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.1), nn.MaxPool2d(4)),
    *(nn.Flatten(), nn.Linear(16 * 23 * 23, 64), nn.GELU(), nn.Linear(64, 10)),
)
loader = DataLoader(Crops(), 16, shuffle=True, num_workers=2, multiprocessing_context="fork")
digest = hashlib.sha256()
workers = {}
for _ in range(2):
    for images, labels, pids, served in loader:
        loss = nn.functional.cross_entropy(model(images), labels)
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.01 * weights.grad
        digest.update(loss.detach().numpy().tobytes())
        workers[int(pids[0])] = bool(served.all())
for tensor in model.state_dict().values():
    digest.update(tensor.numpy().tobytes())

summary = {"workers": len(workers), "workers_served": sum(workers.values())}
print(json.dumps({"digest": digest.hexdigest(), "refusals": refusals, **summary}))
