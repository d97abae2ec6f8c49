"""The small BERT in ONNX Runtime, with default options, on batches of 16 by 32 to 256 tokens."""

import numpy as np
import onnxruntime

from bench.workloads.steps import option_parser, run_steps, varying_lengths

_BATCH = 16
_TOKEN_IDS = 30000


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("model", help="the file that bench.models.export_onnx wrote")
    options = parser.parse_args()
    session = onnxruntime.InferenceSession(options.model, providers=["CPUExecutionProvider"])
    generator = np.random.default_rng(0)

    def encode(length: int) -> bytes:
        tokens = generator.integers(_TOKEN_IDS, size=(_BATCH, length))
        return bytes(session.run(None, {"tokens": tokens})[0])

    run_steps(encode, varying_lengths(32, 256, options.steps))


if __name__ == "__main__":
    main()
