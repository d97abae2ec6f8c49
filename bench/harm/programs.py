"""The programs that are compared, by name."""

from bench.environment import plain_environment
from bench.harm.generator import generate
from bench.harm.pairs import Program
from bench.harm.plan import Plan
from bench.suite import Setup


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
    return Program(name, [*runner, *plan.arguments()], environment)
