"""Runs programs plain and under `trimtab run`, and holds each pair against the bounds."""

import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from bench.harm.measure import Figures, Launcher, Program
from bench.order import balanced

RATIO = 1.03
SLACK = 16 << 20
# The bound on faults is that on memory, in pages.
_SLACKS = {"cpu": 0, "faults": SLACK // 4096, "peak": SLACK, "idle": SLACK}
# A program that looks over a bound is run until it has the next of these numbers of pairs. Memory
# varies little, so only CPU time calls for the last.
_MEMORY_PAIRS, MOST_PAIRS = 3, 8


@dataclass
class Pairs:
    """One program's runs. Those at the same index ran one after the other."""

    plain: list[Figures] = field(default_factory=list)
    trimtab: list[Figures] = field(default_factory=list)

    def values(self, figure: str) -> list[tuple[float, float]]:
        runs = zip(self.plain, self.trimtab, strict=True)
        return [(getattr(plain, figure), getattr(ours, figure)) for plain, ours in runs]

    def medians(self, figure: str) -> tuple[float, float]:
        plain, ours = zip(*self.values(figure), strict=True)
        return median(plain), median(ours)

    def ratios(self, figure: str) -> list[float]:
        return [ours / plain for plain, ours in self.values(figure)]

    def load(self, figure: str) -> float:
        """Trimtab's figure as a multiple of its bound, in the median of the pairs."""
        return median(
            ours / (RATIO * plain + _SLACKS[figure]) for plain, ours in self.values(figure)
        )

    def slower_beyond_noise(self) -> bool:
        """A sign test: at the bound, 7 or 8 pairs of 8 are over it in 3.5% of trials.

        Fewer pairs cannot show that it was noise, so then the median decides.
        """
        within = sum(ratio <= RATIO for ratio in self.ratios("cpu"))
        count = len(self.plain)
        return self.load("cpu") > 1 and (count < MOST_PAIRS or within <= count // MOST_PAIRS)

    def same_output(self) -> bool:
        return len({run.output for run in (*self.plain, *self.trimtab)}) == 1


class Comparison:
    def __init__(self, programs: Sequence[Program], trimtab: str, idle_seconds: float) -> None:
        self._programs, self._trimtab, self._idle_seconds = programs, trimtab, idle_seconds
        self.pairs = {program.name: Pairs() for program in programs}

    def _run(self, programs: Sequence[Program], count: int, deadline: float) -> None:
        """Brings each program to `count` pairs. Which side goes first alternates."""
        with Launcher(self._idle_seconds) as launcher:
            for program in programs:
                pairs = self.pairs[program.name]
                ours = replace(program, command=[self._trimtab, "run", "--", *program.command])
                sides = [(program, pairs.plain), (ours, pairs.trimtab)]
                for turn in range(len(pairs.plain), count):
                    if time.monotonic() > deadline:
                        return
                    for side, runs in balanced(sides, turn + zlib.crc32(program.name.encode())):
                        launcher.run(side, runs.append)
                    print(".", end="", file=sys.stderr, flush=True)

    def run(self, count: int = 1) -> None:
        self._run(self._programs, count, float("inf"))

    def repeat_suspects(self, seconds: float, figures: Sequence[str]) -> None:
        """Runs the programs that look over a bound again, for at most about `seconds`.

        Those nearest to the bound come first, since noise may have put them there.
        """
        deadline = time.monotonic() + seconds
        for count, judged in ((_MEMORY_PAIRS, figures), (MOST_PAIRS, {"cpu"} & set(figures))):
            loads = {
                name: max(map(pairs.load, judged), default=0) for name, pairs in self.pairs.items()
            }
            suspects = [program for program in self._programs if loads[program.name] > 1]
            self._run(sorted(suspects, key=lambda each: loads[each.name]), count, deadline)
