"""The update of `torch.optim.AdamW`, without the import of the compiler that its class causes."""

import torch
from torch import nn
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, model: nn.Module) -> None:
        self._parameters: list[torch.Tensor] = list(model.parameters())
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = [torch.tensor(0.0) for _ in self._parameters]

    def minimize(self, loss: torch.Tensor) -> None:
        """Takes one step: backward pass, update, and dropping the gradients."""
        gradients = list(torch.autograd.grad(loss, self._parameters))
        with torch.no_grad():
            adamw(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=1e-3,
                weight_decay=1e-2,
                eps=1e-8,
                maximize=False,
            )
