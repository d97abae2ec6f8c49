"""Answers a few requests with a small BERT in PyTorch."""

import sys

import torch

from bench.harm.idle import idle_then_print
from bench.models.bert import VOCABULARY, small_bert

_REQUESTS = [(1, 40), (8, 128), (2, 300), (16, 64), (1, 12), (4, 200), (8, 96), (1, 500)]


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    torch.manual_seed(0)
    model = small_bert().eval()
    with torch.inference_mode():
        answers = [model(torch.randint(VOCABULARY, shape)).numpy() for shape in _REQUESTS]
    idle_then_print(*answers)


if __name__ == "__main__":
    main()
