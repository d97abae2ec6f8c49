"""What a suite is made of. Each `bench/<name>/suite.py` defines one, as `SUITE`."""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.plots import Plot
from bench.process import SOURCE_DIR
from bench.results import Results, Sample
from bench.tables import Table
from bench.targets import Verdict

BUILD_DIR = Path(os.environ.get("TRIMTAB_BUILD_DIR") or SOURCE_DIR / "build/release").resolve()

# With a digest of the output. All digests of a case must agree; None is not compared.
Measurement = tuple[Sample, str | None]


@dataclass(frozen=True)
class Setup:
    build_dir: Path
    scale: float = 1.0  # Multiplies the length of each case.
    python: str = sys.executable  # Runs the workloads.

    @property
    def inputs_dir(self) -> Path:
        return self.build_dir / "bench/inputs"

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def program(self, name: str) -> str:
        return str(self.build_dir / "bin" / name)

    def trimtab_run(self, command: Sequence[str], *options: str) -> list[str]:
        return [self.program("trimtab"), "run", *options, "--", *command]


@dataclass(frozen=True)
class Case:
    name: str
    contenders: Sequence[str]
    measure: Callable[[str, Setup], Measurement]  # One run of the contender named.
    repeats: int = 1  # Runs of each contender in a round, at scale 1.
    slow: bool = False  # --quick leaves it out, unless --cases names it.


@dataclass(frozen=True)
class InterleavedCase:
    """A case that runs a whole round itself, so that contenders can take turns at every step."""

    name: str
    contenders: Sequence[str]
    measure: Callable[[Sequence[str], Setup], Mapping[str, Measurement]]
    slow: bool = False


@dataclass(frozen=True)
class Suite:
    """`tables`, `verdicts` and `plot` may get any subset of the cases and of the contenders."""

    cases: Sequence[Case | InterleavedCase]
    tables: Callable[[Results], Iterable[Table]]
    verdicts: Callable[[Results], Iterable[Verdict]]
    plot: Plot | None = None
    rounds: int = 5
    # Called once for each contender before the first round. Raises BenchError if it is not usable.
    verify: Callable[[str, Setup], None] | None = None
    # Says why each contender that this machine cannot run is left out. It may be all of them.
    missing: Callable[[Setup], Mapping[str, str]] | None = None


def suite_names() -> list[str]:
    return sorted(path.parent.name for path in Path(__file__).parent.glob("*/suite.py"))


def load_suite(name: str) -> Suite:
    suite: Suite = importlib.import_module(f"bench.{name}.suite").SUITE
    return suite
