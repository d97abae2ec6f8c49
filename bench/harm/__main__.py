"""Runs generated programs plain and under `trimtab run`, and prints each, the worst last."""

import argparse
import math
import re
import sys
from collections.abc import Sequence

from bench.errors import BenchError
from bench.harm import describe
from bench.harm.generator import LANGUAGES
from bench.harm.measure import IDLE_SECONDS
from bench.harm.pairs import Comparison, Pairs
from bench.harm.programs import generated, plan_of
from bench.suite import BUILD_DIR, Setup

_UNITS = {
    "faults": (1, 0, ""),
    "cpu": (1, 3, " s"),
    "peak": (2**20, 0, " MiB"),
    "idle": (2**20, 0, " MiB"),
}


def _names(text: str) -> list[str]:
    if not (match := re.fullmatch(rf"(?:({'|'.join(LANGUAGES)})-)?(\d+)(?:\.\.(\d+))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 17, 0..29, c-17 or python-0..29")
    language, first, last = match.groups()
    seeds = range(int(first), int(last or first) + 1)
    return [f"{each}-{seed}" for seed in seeds for each in ([language] if language else LANGUAGES)]


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.harm", description=__doc__)
    add = parser.add_argument
    add("seeds", nargs="+", type=_names, help="such as 17, 0..29, c-17 or python-0..29")
    add("--trimtab", default=str(BUILD_DIR / "bin/trimtab"), help="default: %(default)s")
    add("--idle", action="store_true", help=f"also compare memory after {IDLE_SECONDS:g} idle s")
    add("--pairs", type=int, default=1, help="runs of each side (default: 1)")
    add("--repeat", action="store_true", help="run again what looks over a bound")
    add("--by", nargs="+", choices=list(_UNITS), help="judge and sort by these figures only")
    add("--plan", action="store_true", help="run nothing, and print each plan and its command")
    options = parser.parse_args()
    if options.pairs < 1:
        parser.error("--pairs must be positive")
    if "idle" in (options.by or []):
        options.idle = True
    return options


def _figures_text(pairs: Pairs, figures: Sequence[str]) -> str:
    cells = []
    for figure in figures:
        unit, digits, suffix = _UNITS[figure]
        plain, ours = (f"{value / unit:.{digits}f}" for value in pairs.medians(figure))
        cells.append(f"{figure} {plain} -> {ours}{suffix}{' OVER' * (pairs.load(figure) > 1)}")
    return ", ".join(cells) + ("" if pairs.same_output() else ", OUTPUT DIFFERS")


def main() -> int:
    options = _parse_options()
    names = dict.fromkeys(name for group in options.seeds for name in group)
    programs = [generated(name, Setup(BUILD_DIR)) for name in names]
    if options.plan:
        for program in programs:
            print(f"{program.name}\n{describe.full_text(plan_of(program.name))}")
            print(" ", *program.command)
        return 0

    shown = [figure for figure in _UNITS if options.idle or figure != "idle"]
    judged = options.by or shown
    comparison = Comparison(programs, options.trimtab, IDLE_SECONDS if options.idle else 0)
    try:
        comparison.run(options.pairs)
        if options.repeat:
            comparison.repeat_suspects(math.inf, judged)
    except BenchError as error:
        sys.exit(f"\nbench.harm: {error}")
    print(file=sys.stderr)

    loads = {
        name: max(map(pairs.load, judged)) if pairs.same_output() else math.inf
        for name, pairs in comparison.pairs.items()
    }
    for name in sorted(loads, key=loads.__getitem__):
        print(f"{name}: {_figures_text(comparison.pairs[name], shown)}")
        print(describe.full_text(plan_of(name)))
    over = [name for name in loads if loads[name] > 1]
    print(f"{len(over)} of {len(loads)} are over a bound or differ:", *over)
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
