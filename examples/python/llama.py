"""Builds a Llama, converts it to bfloat16 and loads it in shards, without filling it first.

python examples/python/llama.py save /tmp/llama    # a checkpoint of random weights
python examples/python/llama.py load /tmp/llama
python examples/python/llama.py load /tmp/llama --plain    # the same results, later
"""

import argparse
import contextlib
import hashlib
import json
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import trimtab

HEAD_WIDTH = 32
QUERIES_PER_KEY = 4


def rotate(x: Tensor, frequencies: Tensor) -> Tensor:
    angles = torch.outer(torch.arange(x.size(-2), dtype=x.dtype), frequencies)
    left, right = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([left * cos - right * sin, left * sin + right * cos], dim=-1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = width * 7 // 2
        self.attention_norm = nn.RMSNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width // QUERIES_PER_KEY, bias=False)
        self.value = nn.Linear(width, width // QUERIES_PER_KEY, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.feed_forward_norm = nn.RMSNorm(width)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, frequencies: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        query, key, value = (
            layer(normed).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(
            rotate(query, frequencies),
            rotate(key, frequencies),
            value,
            is_causal=True,
            enable_gqa=True,
        )
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.feed_forward_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


class Llama(nn.Module):
    def __init__(self, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.RMSNorm(width)
        self.head = nn.Linear(width, vocabulary, bias=False)
        frequencies = 500_000 ** (-torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, self.frequencies)
        logits: Tensor = self.head(self.norm(x))
        return logits


def save(folder: Path, config: dict[str, int], shards: int = 4) -> None:
    weights = list(Llama(**config).to(torch.bfloat16).state_dict().items())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    for shard in range(shards):
        torch.save(dict(weights[shard::shards]), folder / f"shard-{shard}.pt")


def load(folder: Path) -> Llama:
    """Nothing here, or in the model, knows of Trimtab."""
    model = Llama(**json.loads((folder / "config.json").read_text())).to(torch.bfloat16)
    for shard in sorted(folder.glob("shard-*.pt")):
        model.load_state_dict(torch.load(shard, mmap=True), strict=False)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Saves or loads a Llama-shaped model.")
    parser.add_argument("action", choices=["save", "load"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=8, help="to save")
    parser.add_argument("--width", type=int, default=1024, help="to save: a multiple of 128")
    parser.add_argument("--vocabulary", type=int, default=32_000, help="to save")
    parser.add_argument("--plain", action="store_true", help="load without deferred_init")
    options = parser.parse_args()
    if options.width % (HEAD_WIDTH * QUERIES_PER_KEY) != 0:
        parser.error("--width must be a multiple of 128")
    if options.action == "save":
        config = {name: getattr(options, name) for name in ("layers", "width", "vocabulary")}
        save(options.folder, config)
        return

    torch.manual_seed(0)
    start = time.perf_counter()
    with contextlib.nullcontext() if options.plain else trimtab.torch.deferred_init():
        model = load(options.folder)
    print(f"ready in {time.perf_counter() - start:.2f} s")
    print("fills dropped:", trimtab.stats()["fills"]["dropped"])

    with torch.inference_mode():
        logits = model(torch.randint(model.head.out_features, (1, 8)))
    print("digest of the logits:", hashlib.sha256(logits.float().numpy().tobytes()).hexdigest())


if __name__ == "__main__":
    main()
