"""Where the OpenMP hooks should help, and where they must do no harm."""

from bench.suite import InterleavedCase, Suite
from bench.threads.catalog import WORKLOADS
from bench.threads.plot import PLOT
from bench.threads.tables import tables
from bench.threads.targets import verdicts

SUITE = Suite(
    [InterleavedCase(each.name, each.contenders, each.measure) for each in WORKLOADS],
    tables,
    verdicts,
    PLOT,
    rounds=3,
)
