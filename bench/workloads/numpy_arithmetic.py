"""NumPy expressions over arrays of 1 to 30 MB, with a new size at every step."""

import numpy as np

from bench.workloads.steps import option_parser, run_steps, varying_lengths

_ELEMENTS_PER_MB = 125_000


def evaluate(elements: int) -> bytes:
    x = np.linspace(-1.0, 1.0, elements)
    y = 3.0 * x * x - 2.0 * x + 0.5
    distance = np.sqrt(x * x + y * y)
    clipped = np.where(distance > 1.0, x / distance, y)
    standard = (clipped - clipped.mean()) / clipped.std()
    return bytes(np.array([standard.max(), np.abs(np.diff(standard)).sum()]))


def main() -> None:
    options = option_parser(__doc__).parse_args()
    run_steps(evaluate, varying_lengths(_ELEMENTS_PER_MB, 30 * _ELEMENTS_PER_MB, options.steps))


if __name__ == "__main__":
    main()
