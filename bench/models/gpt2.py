"""GPT-2 with tied embeddings and dropout, for training."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_POSITIONS = 1024
_HEAD_WIDTH = 64
_DROPOUT = 0.1
_EMBEDDING_SCALE = 0.02


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Sequential(nn.Linear(width, width), nn.Dropout(_DROPOUT))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
            nn.Dropout(_DROPOUT),
        )

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            part.view(batch, length, -1, _HEAD_WIDTH).transpose(1, 2)
            for part in self.project(x).chunk(3, dim=2)
        )
        attended = functional.scaled_dot_product_attention(
            query, key, value, dropout_p=_DROPOUT if self.training else 0.0, is_causal=True
        )
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        output: Tensor = x + self.feed_forward(x)
        return output


class Gpt2(nn.Module):
    """Maps token ids of shape (batch, length) to the logits of each next token."""

    def __init__(self, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.words = nn.Parameter(torch.empty(vocabulary, width).normal_(std=_EMBEDDING_SCALE))
        self.positions = nn.Parameter(torch.empty(_POSITIONS, width).normal_(std=_EMBEDDING_SCALE))
        self.body = nn.Sequential(
            nn.Dropout(_DROPOUT), *(_Block(width) for _ in range(layers)), nn.LayerNorm(width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.words) + self.positions[: tokens.shape[1]]
        return functional.linear(self.body(x), self.words)


def small_gpt2() -> Gpt2:
    return Gpt2(layers=4, width=256, vocabulary=32000)


def gpt2_124m() -> Gpt2:
    return Gpt2(layers=12, width=768, vocabulary=50257)
