"""The one error that the harness reports without a traceback."""


class BenchError(Exception):
    """A measurement cannot be made, or would mislead."""
