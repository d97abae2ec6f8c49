"""Summaries of repeated measurements."""

from collections.abc import Sequence
from statistics import median


def spread(values: Sequence[float]) -> float:
    """Half the range, as a fraction of the median."""
    return (max(values) - min(values)) / 2 / median(values)


def paired_ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    """One ratio for each round that both sides finished. Pairing cancels the machine's drift."""
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=False)]


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float | None:
    ratios = paired_ratios(numerators, denominators)
    return median(ratios) if ratios else None
