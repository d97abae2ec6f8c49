"""Every program's figures under `run`, against its plain ones."""

from __future__ import annotations

from statistics import median
from typing import TYPE_CHECKING

from bench.harm.pairs import RATIO, SLACK
from bench.harm.samples import pairs_in
from bench.harm.tables import TITLES
from bench.plots import PEER_COLORS, TRIMTAB_COLOR, Plot
from bench.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS = {"generated": TRIMTAB_COLOR, "real": PEER_COLORS[1]}


def _draw(results: Results, figure: Figure) -> None:
    cases = {case: pairs for case in _COLORS if (pairs := pairs_in(results, case))}
    if not cases:
        return
    for place, (name, title) in enumerate(TITLES.items(), 1):
        axes = figure.add_subplot(1, len(TITLES), place)
        for case, programs in cases.items():
            values = sorted(
                median(pairs.ratios(name)) if name == "cpu" else pairs.load(name)
                for pairs in programs.values()
            )
            shares = [100 * (rank + 0.5) / len(values) for rank in range(len(values))]
            axes.plot(shares, values, ".", color=_COLORS[case], label=f"{case} programs")
        bound = RATIO if name == "cpu" else 1
        axes.axhline(bound, color="black", linewidth=0.8, linestyle="--", label="the bound")
        against = "plain" if name == "cpu" else f"({RATIO} x plain + {SLACK >> 20} MiB)"
        axes.set_title(f"{title} / {against}", fontsize="medium")
        axes.set_xlabel("percentile of programs")
        axes.set_ylim(bottom=0)


PLOT = Plot("CPU time, peak memory and idle memory of every program, sorted", _draw, (12, 4.5))
