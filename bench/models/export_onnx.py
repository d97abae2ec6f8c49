"""Writes the small BERT, with any batch and length, to the ONNX file that the argument names."""

import sys

import torch

from bench.models.bert import small_bert


def main() -> None:
    torch.manual_seed(0)
    torch.onnx.export(
        small_bert().eval(),
        (torch.zeros((2, 8), dtype=torch.int64),),
        sys.argv[1],
        input_names=["tokens"],
        output_names=["pooled"],
        dynamic_axes={"tokens": {0: "batch", 1: "length"}, "pooled": {0: "batch"}},
        dynamo=False,  # The other exporter needs onnxscript.
    )


if __name__ == "__main__":
    main()
