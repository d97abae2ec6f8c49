"""The Python program that the suite times. It prints one JSON object."""

import argparse
import contextlib
import hashlib
import json
import math
import mmap
import time

import torch
from torch import nn

_WIDTH, _HIDDEN, _KV_WIDTH = 4096, 14336, 1024
_PROJECTIONS = [(_WIDTH, _WIDTH), (_WIDTH, _KV_WIDTH)] * 2 + [(_WIDTH, _HIDDEN)] * 2
_TINY_DRAWS = 20_000
_TINY_BATCHES = 15

Report = dict[str, object]


def _llama(options: argparse.Namespace) -> nn.Module:
    """The layers of Llama 3.1 8B. Nothing is computed with them, so they need no `forward`."""
    layers: list[nn.Module] = [nn.Embedding(options.vocabulary, _WIDTH)]
    for _ in range(options.layers):
        layers += [nn.RMSNorm(_WIDTH), nn.RMSNorm(_WIDTH)]
        layers += [nn.Linear(*shape, bias=False) for shape in [*_PROJECTIONS, (_HIDDEN, _WIDTH)]]
    layers += [nn.RMSNorm(_WIDTH), nn.Linear(_WIDTH, options.vocabulary, bias=False)]
    return nn.ModuleList(layers)


def _digest(model: nn.Module) -> str:
    """Hashes the sum of each row, which any one change alters, at the speed of memory."""
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().view(torch.int64).sum(-1).numpy().tobytes())
    return digest.hexdigest()


def _block(name: str | None) -> contextlib.AbstractContextManager[None]:
    if name is None:
        return contextlib.nullcontext()
    import trimtab

    block: contextlib.AbstractContextManager[None] = getattr(trimtab.torch, name)()
    return block


def _construct(options: argparse.Namespace) -> Report:
    seconds = []
    digests = []
    for _ in range(2):
        start = time.perf_counter()
        with _block(options.block):
            model = _llama(options)
            seconds.append(time.perf_counter() - start)
            if options.block is None:
                digests.append(_digest(model))
            # As a load would, this drops the fills that are pending.
            del model
    return {"construct": seconds, "digest": " ".join(digests) or None}


def _shapes(options: argparse.Namespace) -> list[tuple[int, ...]]:
    """It does without the meta device, whose first use belongs in that contender's time."""
    shapes: list[tuple[int, ...]] = [(options.vocabulary, _WIDTH)]
    for _ in range(options.layers):
        shapes += [(_WIDTH,), (_WIDTH,), *(shape[::-1] for shape in _PROJECTIONS)]
        shapes += [(_WIDTH, _HIDDEN)]
    return [*shapes, (_WIDTH,), (options.vocabulary, _WIDTH)]


def _write(options: argparse.Namespace) -> Report:
    """Writes a constant to as many bytes as the model has, on fresh huge pages and all cores."""
    size = sum(map(math.prod, _shapes(options))) * torch.bfloat16.itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # A kernel without huge pages refuses.
        memory.madvise(mmap.MADV_HUGEPAGE)
    tensor = torch.frombuffer(memory, dtype=torch.int64)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        tensor.fill_(1)
        seconds.append(time.perf_counter() - start)
    return {"construct": seconds, "digest": None}


def _load(options: argparse.Namespace) -> Report:
    shapes = enumerate(_shapes(options))
    checkpoint = {f"{place}.weight": torch.full(shape, place / 64) for place, shape in shapes}
    start = time.perf_counter()
    with _block(options.block):
        if options.block is None:
            with torch.device("meta"):
                model = _llama(options)
            model.to_empty(device="cpu")
        else:
            model = _llama(options)
        built = time.perf_counter()
        model.load_state_dict(checkpoint)
    end = time.perf_counter()
    return {"construct": [built - start], "load": end - built, "digest": _digest(model)}


def _tiny(_: argparse.Namespace) -> Report:
    tensor = torch.empty(8, dtype=torch.float32)
    report: Report = {}
    for draw in (tensor.uniform_, tensor.normal_):
        batches = []
        for _batch in range(_TINY_BATCHES):
            start = time.perf_counter()
            for _call in range(_TINY_DRAWS):
                draw()
            batches.append((time.perf_counter() - start) / _TINY_DRAWS)
        report[draw.__name__] = min(batches)
    return report


def main() -> None:
    tasks = {"construct": _construct, "write": _write, "load": _load, "tiny": _tiny}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--vocabulary", type=int, default=128_256)
    parser.add_argument("--block", choices=["deferred_init", "skip_init"])
    options = parser.parse_args()
    torch.set_default_dtype(torch.bfloat16)
    torch.manual_seed(0)
    report = tasks[options.task](options)
    print(json.dumps(report | {"next_draw": torch.rand((), dtype=torch.float64).item()}))


if __name__ == "__main__":
    main()
