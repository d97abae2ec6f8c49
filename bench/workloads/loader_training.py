"""Three epochs of ResNet-18 training, with two DataLoader workers forked for each.

`--steps` is the number of batches in an epoch.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from bench.models.optimizer import AdamW
from bench.models.resnet import resnet18
from bench.workloads.steps import option_parser, run_steps

_EPOCHS = 3
_BATCH = 16
_SIDE = 112


class _Photos(Dataset[tuple[Tensor, int]]):
    """Does the work of an image pipeline on seeded pixels: convert, resize, normalise."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        generator = torch.Generator().manual_seed(index)
        pixels = torch.randint(256, (1, 3, 240, 320), dtype=torch.uint8, generator=generator)
        image = functional.interpolate(pixels / 255, (_SIDE, _SIDE), mode="bilinear")[0]
        return (image - image.mean()) / image.std(), index % 10


def main() -> None:
    options = option_parser(__doc__).parse_args()
    torch.manual_seed(0)
    model = resnet18()
    optimizer = AdamW(model)
    loader = DataLoader(
        _Photos(_BATCH * options.steps),
        batch_size=_BATCH,
        shuffle=True,
        num_workers=2,
        multiprocessing_context="fork",
    )

    def train_epoch(_: int) -> bytes:
        losses = []
        for images, labels in loader:
            loss = functional.cross_entropy(model(images), labels)
            optimizer.minimize(loss)
            losses.append(loss.item())
        return repr(losses).encode()

    run_steps(train_epoch, range(_EPOCHS))


if __name__ == "__main__":
    main()
