"""Trains a small multilayer perceptron with PyTorch."""

import sys

import torch
from torch import nn

from bench.harm.idle import idle_then_print

_STEPS, _BATCH = 40, 256


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 10)
    )
    optimizer = torch.optim.Adam(model.parameters())
    images, labels = torch.randn(_STEPS, _BATCH, 784), torch.randint(10, (_STEPS, _BATCH))
    for batch, answers in zip(images, labels, strict=True):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(model(batch), answers))
        optimizer.step()
    idle_then_print(*(weights.detach().numpy() for weights in model.parameters()))


if __name__ == "__main__":
    main()
