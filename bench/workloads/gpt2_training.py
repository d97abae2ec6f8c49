"""GPT-2 training with AdamW on sequences of 96 to 192 tokens."""

import torch
from torch.nn import functional

from bench.models.gpt2 import gpt2_124m, small_gpt2
from bench.models.optimizer import AdamW
from bench.workloads.steps import option_parser, run_steps, varying_lengths


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="GPT-2 124M, with a smaller batch")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, batch = (gpt2_124m(), 1) if options.full else (small_gpt2(), 8)
    optimizer = AdamW(model)

    def train(length: int) -> bytes:
        tokens = torch.randint(len(model.words), (batch, length + 1))
        logits = model(tokens[:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.minimize(loss)
        return loss.detach().numpy().tobytes() + bytes(model.positions.detach().numpy())

    run_steps(train, varying_lengths(96, 192, options.steps))


if __name__ == "__main__":
    main()
