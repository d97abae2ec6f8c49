"""A fill that has been put off, and how it is run later."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

import torch

from .. import _native
from ._running import Watch, running_fills


@contextlib.contextmanager
def _in_float_mode(mode: int) -> Iterator[None]:
    outer = _native.float_mode()
    try:
        _native.set_float_mode(mode)
        yield
    finally:
        _native.set_float_mode(outer)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Hides Trimtab's own operations from tripwires, modes, `torch.func` and `torch.jit.trace`."""
    watch = _native.set_watch(Watch.HANDLING)
    tracing = getattr(torch._C, "_get_tracing_state", lambda: None)()
    if tracing is not None:
        torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        with (
            torch._C.DisableTorchFunction(),
            torch._C._DisableTorchDispatch(),
            torch._C._DisableFuncTorch(),
        ):
            yield
    finally:
        if tracing is not None:
            torch._C._set_tracing_state(tracing)  # type: ignore[attr-defined]
        _native.set_watch(watch)


class Draw:
    """One call of `uniform_` or `normal_`, on a tensor that is the whole of its storage."""

    def __init__(
        self, operation: Callable[..., object], tensor: torch.Tensor, parameters: tuple[object, ...]
    ) -> None:
        self.note = _native.FillNote()
        self._operation = operation
        self._parameters = parameters
        self._layout = (tensor.size(), tensor.stride())
        self.dtype = tensor.dtype
        self.float_mode = _native.float_mode()  # Rounding, and `set_flush_denormal`.

    def run(self, flat: torch.Tensor) -> None:
        generator = torch.Generator()
        generator.set_state(torch.frombuffer(bytearray(self.note.state), dtype=torch.uint8))
        with running_fills():
            self._operation(flat.as_strided(*self._layout), *self._parameters, generator=generator)
        self.note.mark_run()


@dataclasses.dataclass(frozen=True)
class PendingFill:
    """What a storage should hold: a draw, converted to each of `conversions` in turn."""

    draw: Draw
    conversions: tuple[torch.dtype, ...] = ()

    @property
    def dtype(self) -> torch.dtype:
        return self.conversions[-1] if self.conversions else self.draw.dtype

    def converted(self, dtype: torch.dtype) -> "PendingFill":
        if dtype == self.dtype:
            return self
        return PendingFill(self.draw, (*self.conversions, dtype))

    def write_to(self, storage: torch.UntypedStorage) -> None:
        # A tensor of our own has its own version counter, so autograd sees no late change.
        with unobserved(), _in_float_mode(self.draw.float_mode):
            target = torch.empty(0, dtype=self.dtype, device="cpu").set_(storage)
            if not self.conversions:
                self.draw.run(target)
                return
            values = torch.empty_like(target, dtype=self.draw.dtype)
            self.draw.run(values)
            for dtype in self.conversions[:-1]:
                values = values.to(dtype)
            target.copy_(values)
