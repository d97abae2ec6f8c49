"""Programs that Trimtab was not tuned for, plain and under `trimtab run`.

A case's contenders are its kinds of program, each of which runs both ways.
"""

from collections.abc import Mapping, Sequence

from bench.harm import programs
from bench.harm.generator import LANGUAGES
from bench.harm.measure import IDLE_SECONDS
from bench.harm.pairs import Comparison
from bench.harm.plot import PLOT
from bench.harm.samples import to_sample
from bench.harm.tables import TITLES, tables
from bench.harm.targets import verdicts
from bench.suite import InterleavedCase, Measurement, Setup, Suite


def _case(name: str, contenders: Sequence[str], repeat_seconds: float) -> InterleavedCase:
    def measure(kinds: Sequence[str], setup: Setup) -> Mapping[str, Measurement]:
        names = {kind: list(programs.names_of(kind, setup)) for kind in kinds}
        chosen = [programs.program(each, setup) for group in names.values() for each in group]
        comparison = Comparison(chosen, setup.program("trimtab"), IDLE_SECONDS)
        comparison.run()
        comparison.repeat_suspects(list(TITLES), repeat_seconds * setup.scale)
        return {
            kind: (to_sample({each: comparison.pairs[each] for each in group}), None)
            for kind, group in names.items()
        }

    return InterleavedCase(name, contenders, measure)


# The times for repeats keep the whole suite within 15 minutes on two cores.
SUITE = Suite(
    [
        _case("generated", LANGUAGES, repeat_seconds=120),
        _case("real", list(programs.REAL), repeat_seconds=100),
        _case("workers", programs.START_METHODS, repeat_seconds=0),
    ],
    tables,
    verdicts,
    PLOT,
    rounds=1,
    missing=programs.missing,
)
