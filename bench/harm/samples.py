"""Pairs as the harness saves them: one sample for each kind of program, in each round."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict

from bench.harm.measure import Figures
from bench.harm.pairs import Pairs
from bench.results import Results, Sample


def to_sample(pairs: Mapping[str, Pairs]) -> Sample:
    return {
        f"{name}/{side}/{number}/{figure}": value
        for name, each in pairs.items()
        for side, runs in asdict(each).items()
        for number, run in enumerate(runs)
        for figure, value in run.items()
    }


def pairs_in(results: Results, case: str) -> dict[str, Pairs]:
    """By program, with the pairs of all rounds together."""
    pairs: dict[str, Pairs] = defaultdict(Pairs)
    kinds = results[case].samples.values() if case in results else []
    for sample in (sample for rounds in kinds for sample in rounds):
        runs: dict[tuple[str, str, str], Sample] = defaultdict(dict)
        for key, value in sample.items():
            name, side, number, figure = key.split("/")
            runs[name, side, number][figure] = value
        for (name, side, _), figures in runs.items():
            getattr(pairs[name], side).append(Figures(**figures))
    return dict(pairs)
