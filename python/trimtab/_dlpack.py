"""What a tensor is, for type checkers."""

from typing import Any, Protocol


class SupportsDLPack(Protocol):
    """A NumPy array, a PyTorch tensor, or any other object that exports its memory by DLPack."""

    def __dlpack__(self) -> Any: ...
