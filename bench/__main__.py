"""Measures Trimtab against other allocators, and reports each target as met or missed."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bench import results
from bench.cases import Case, Setup, Workload
from bench.catalog import CASES
from bench.contenders import CONTENDERS, Contender
from bench.errors import BenchError
from bench.process import SOURCE_DIR
from bench.report.document import render_text, update_page
from bench.rounds import run_rounds, verify

_DEFAULT_ROUNDS = 5
_QUICK_SCALE = 0.5
_PAGE = SOURCE_DIR / "docs/performance.md"


def _parse_options(build_dir: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    for option, choices in (("--cases", CASES), ("--contenders", CONTENDERS)):
        names = ", ".join(choice.name for choice in choices)
        add(option, nargs="+", metavar="NAME", help=f"names or patterns, from: {names}")
    add("--rounds", type=int, help=f"default: {_DEFAULT_ROUNDS}")
    add("--scale", type=float, help="multiplies the length of each case (default: 1)")
    add("--quick", action="store_true", help="one round, half the length, no full-size models")
    add(
        "--results",
        type=Path,
        default=build_dir / "bench/results.json",
        metavar="FILE",
        help="default: %(default)s",
    )
    add("--merge", action="store_true", help="keep the saved results of the cases not run")
    add("--report", action="store_true", help="run nothing, and report the saved results")
    add("--update-docs", action="store_true", help="put the figures into docs/performance.md")
    options = parser.parse_args()

    if options.rounds is None:
        options.rounds = 1 if options.quick else _DEFAULT_ROUNDS
    if options.scale is None:
        options.scale = _QUICK_SCALE if options.quick else 1.0
    if options.rounds < 1 or not 0 < options.scale < math.inf:
        parser.error("--rounds and --scale must be positive")
    for patterns, choices in ((options.cases, CASES), (options.contenders, CONTENDERS)):
        names = ", ".join(choice.name for choice in choices)
        for pattern in patterns or []:
            if not any(fnmatchcase(choice.name, pattern) for choice in choices):
                parser.error(f"{pattern!r} matches none of: {names}")
    return options


def _matches(name: str, patterns: Sequence[str] | None) -> bool:
    return patterns is None or any(fnmatchcase(name, pattern) for pattern in patterns)


def _select(options: argparse.Namespace) -> tuple[list[Case], list[Contender]]:
    cases = [case for case in CASES if _matches(case.name, options.cases)]
    if options.quick and not options.cases:
        cases = [case for case in cases if not (isinstance(case, Workload) and case.full_size)]
    contenders = [
        contender
        for contender in CONTENDERS
        if _matches(contender.name, options.contenders)
        and any(contender.name in case.entrants for case in cases)
    ]
    if not contenders:
        raise BenchError("none of these contenders takes part in these cases")
    names = {contender.name for contender in contenders}
    return [case for case in cases if names.intersection(case.entrants)], contenders


def _measure(options: argparse.Namespace, setup: Setup) -> None:
    cases, contenders = _select(options)
    for contender in contenders:
        verify(contender, setup)
    path: Path = options.results
    path.parent.mkdir(parents=True, exist_ok=True)
    earlier = results.load(path) if options.merge and path.exists() else {}
    if path.exists():
        path.with_suffix(".previous.json").write_bytes(path.read_bytes())
    run_rounds(
        cases, contenders, options.rounds, setup, lambda new: results.save(earlier | new, path)
    )


def _report(options: argparse.Namespace) -> None:
    # Matplotlib loads NumPy, whose pages and threads must stay out of the measurements.
    from bench.report.plot import draw

    saved = results.load(options.results)
    print(render_text(saved))
    plot = options.results.with_suffix(".png")
    drawn = draw(saved, plot)
    print(f"\nResults: {options.results}" + (f"\nPlot: {plot}" if drawn else ""))
    if options.update_docs:
        update_page(_PAGE, saved, plot if drawn else None)


def main() -> int:
    build_dir = Path(os.environ.get("TRIMTAB_BUILD_DIR") or SOURCE_DIR / "build/release").resolve()
    options = _parse_options(build_dir)
    try:
        if not options.report:
            _measure(options, Setup(build_dir, options.scale))
        _report(options)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nbench: interrupted; --report shows what was measured", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
