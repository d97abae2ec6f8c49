"""BERT inference on sequences of 32 to 256 tokens."""

import torch

from bench.models.bert import VOCABULARY, bert_base, small_bert
from bench.workloads.steps import option_parser, run_steps, varying_lengths


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="BERT-base, with a smaller batch")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, batch = (bert_base(), 4) if options.full else (small_bert(), 32)
    model.eval()

    def encode(length: int) -> bytes:
        with torch.inference_mode():
            return bytes(model(torch.randint(VOCABULARY, (batch, length))).numpy())

    run_steps(encode, varying_lengths(32, 256, options.steps))


if __name__ == "__main__":
    main()
