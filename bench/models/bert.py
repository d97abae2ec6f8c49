"""The BERT encoder with its pooler, for inference."""

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 30522
_POSITIONS = 512
_HEADS = 12
_EPSILON = 1e-12


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, _EPSILON)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.output_norm = nn.LayerNorm(width, _EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        query, key, value = (
            project(x).view(batch, length, _HEADS, -1).transpose(1, 2)
            for project in self.projections
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = self.attention_norm(x + self.mix(attended.transpose(1, 2).reshape(batch, -1, width)))
        output: Tensor = self.output_norm(x + self.feed_forward(x))
        return output


class Bert(nn.Module):
    """Maps token ids of shape (batch, length) to one pooled vector for each sequence."""

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Embedding(_POSITIONS, width)
        self.segments = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width, _EPSILON)
        self.layers = nn.Sequential(*(_Layer(width) for _ in range(layers)))
        self.pooler = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.segments(torch.zeros_like(tokens))
        x = self.norm(x + self.positions(torch.arange(tokens.shape[1])))
        return torch.tanh(self.pooler(self.layers(x)[:, 0]))


def small_bert() -> Bert:
    return Bert(layers=6, width=384)


def bert_base() -> Bert:
    return Bert(layers=12, width=768)
