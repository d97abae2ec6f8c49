"""Classifies seeded images with the pretrained microsoft/resnet-50.

pip install torch transformers
python examples/resnet50.py 1     # downloads the model, about 100 MB, once
trimtab compare -- python examples/resnet50.py
"""

import argparse
import hashlib

import torch
from torch.nn import functional
from transformers import ResNetForImageClassification

BATCH = 16


def make_images() -> torch.Tensor:
    """Smooth blobs of colour, which get more varied labels than white noise does."""
    return functional.interpolate(torch.randn(BATCH, 3, 7, 7), size=224, mode="bilinear")


def main() -> None:
    parser = argparse.ArgumentParser(description="Classifies seeded images with ResNet-50.")
    parser.add_argument("batches", type=int, nargs="?", default=20, help=f"of {BATCH} images each")
    batches = parser.parse_args().batches

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    torch.manual_seed(0)
    digest = hashlib.sha256()
    with torch.inference_mode():
        for batch in range(batches):
            logits = model(make_images()).logits
            digest.update(logits.numpy().tobytes())
            labels = [model.config.id2label[index] for index in logits.argmax(dim=1).tolist()]
            print(f"batch {batch}:", "; ".join(label.split(",")[0] for label in labels[:4]), "...")
    print("digest of the logits:", digest.hexdigest())


if __name__ == "__main__":
    main()
