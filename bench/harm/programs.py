"""The programs that are compared, by name."""

from bench.environment import plain_environment
from bench.harm.costs import peak_bytes
from bench.harm.generator import generate
from bench.harm.measure import Program
from bench.harm.plan import Plan
from bench.suite import Setup

_PYTHON_BYTES = 32 << 20


def plan_of(name: str) -> Plan:
    """A generated program's name is its language and its seed, as in "c-17"."""
    language, seed = name.split("-")
    return generate(language, int(seed))


def generated(name: str, setup: Setup) -> Program:
    plan = plan_of(name)
    in_c = plan.language == "c"
    runner = [setup.program("harm_runner")] if in_c else [setup.python, "-m", "bench.harm.runner"]
    # The runner calls no BLAS, whose threads would only add noise as they spin after the import.
    environment = plain_environment() | {"OPENBLAS_NUM_THREADS": "1"}
    peak = peak_bytes(plan.phases, plan.language) + (0 if in_c else _PYTHON_BYTES)
    return Program(name, [*runner, *plan.arguments()], environment, peak)
