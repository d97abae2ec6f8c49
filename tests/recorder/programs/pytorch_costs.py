"""Each function has one cost, which the tests find by its name."""

import hashlib
import json
import sys

import torch

import trimtab
from trimtab import share


def fills():
    return torch.empty(1000, 1000).uniform_(), torch.randn(500, 1000)


def small_fill():
    return torch.rand(100)


def failing_fill():
    try:
        torch.empty(100_000, dtype=torch.int32).uniform_()
    except NotImplementedError:
        return
    raise AssertionError


def small_operations():
    for _ in range(300):
        result = torch.eye(182)
    return result


def large_operations(x):
    return (x @ x).sum()


def shares(x):
    return share.export(x)


def born_shareable():
    with share.allocating():
        x = torch.ones(1000, 1000)
    return share.export(x, strict=True)


def after_enable():
    trimtab.enable()
    before = trimtab.stats()["memory"]["allocations"]
    for shift in range(5):  # Blocks of one size that stay untouched are soon left to glibc.
        torch.empty(1 << 22 + shift)
    return trimtab.stats()["memory"]["allocations"] - before


torch.set_num_threads(2)
torch.manual_seed(0)
weights, noise = fills()
failing_fill()
results = [weights, noise, small_fill(), small_operations(), large_operations(weights)]
tickets = [shares(weights), born_shareable()]
facts = {"stats": trimtab.stats(), "served_after_enable": after_enable()}
facts["digest"] = hashlib.sha256(b"".join(x.numpy().tobytes() for x in results)).hexdigest()
json.dump(facts, sys.stdout)
