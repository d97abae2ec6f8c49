"""ResNet-50 inference on batches of 16 images of 224 by 224 pixels."""

import torch

from bench.models.resnet import resnet50
from bench.workloads.steps import option_parser, run_steps


def main() -> None:
    options = option_parser(__doc__).parse_args()
    torch.manual_seed(0)
    model = resnet50().eval()

    def classify(batch: int) -> bytes:
        with torch.inference_mode():
            return bytes(model(torch.rand(batch, 3, 224, 224)).numpy())

    run_steps(classify, [16] * options.steps)


if __name__ == "__main__":
    main()
