"""Sees to it that no use of a tensor goes unnoticed while fills are put off.

A dispatch mode sees this thread's operators, and a function mode its other ways to a tensor's
memory. The core's tripwires report the rest: other threads, DLPack, extensions and torch.compile.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _native
from ._ledger import ledger
from ._operations import Arguments, Operator, Options, aten, overrides_dispatch, perform, use

_DIRECT_METHODS = """
    data_ptr const_data_ptr untyped_storage storage _typed_storage storage_type is_shared
    share_memory_ numpy tolist __array__ __dlpack__ __repr__ __format__ __reduce_ex__ __deepcopy__
    apply_ map_ map2_ new new_tensor item __float__ __int__ __bool__ __complex__
"""
# These reach their arguments' memory, or hand out a way to it, where no dispatch mode sees them.
_DIRECT_USES = {
    *(getattr(torch.Tensor, name, None) for name in _DIRECT_METHODS.split()),
    *(torch.tensor, torch.as_tensor, torch.asarray),
}
# These call the program's hooks, while the function mode is off its stack.
_CALLING_BACK = {torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad}
_PLAIN_OVERRIDES = (
    vars(torch.Tensor)["__torch_function__"].__func__,
    torch._C._disabled_torch_function_impl,
)


def _is_whole(index: object) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in parts)


def _overrides_functions(kind: type[torch.Tensor]) -> bool:
    """Such code of a subclass runs while the function mode is off its stack."""
    override = kind.__torch_function__
    return getattr(override, "__func__", override) not in _PLAIN_OVERRIDES


class _FunctionMode(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        # Assigning to one element can bypass the dispatcher.
        if func in _DIRECT_USES or (func is torch.Tensor.__setitem__ and not _is_whole(args[1])):
            with torch._C.DisableTorchFunction():
                use([*args, *(kwargs or {}).values()])
        if func in _CALLING_BACK or any(map(_overrides_functions, types)):
            ledger.settle_all()
        return func(*args, **(kwargs or {}))


class _DispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports torch._dynamo, which takes a second.

    def __torch_dispatch__(
        self, func: Operator, types: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        options = kwargs or {}
        # Other modes, subclasses and custom operators run code of their own, which this mode does
        # not see.
        foreign = any(map(overrides_dispatch, types)) or func.namespace != "aten"
        if foreign or torch._C._len_torch_dispatch_stack() or _thread.modes is None:
            if ledger and func.namespace not in ("prim", "profiler"):
                ledger.settle_all()
            return func(*args, **options)
        if func.overloadpacket is aten.to:
            # Under inference_mode it arrives whole, where otherwise its parts do.
            torch._C._push_on_torch_dispatch_stack(self)
            try:
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **options)
            finally:
                torch._C._pop_torch_dispatch_stack(None)
        with torch._C.DisableTorchFunction():
            return perform(func, args, options)


class _Modes:
    """They go on the stacks directly: `with` would tell every thread that a mode is active."""

    def __init__(self) -> None:
        self._function = _FunctionMode()
        self._dispatch = _DispatchMode()  # type: ignore[no-untyped-call]

    def push(self) -> None:
        torch._C._push_on_torch_function_stack(self._function)
        torch._C._push_on_torch_dispatch_stack(self._dispatch)
        _thread.modes = self
        _native.set_watched(True)

    def remove(self) -> None:
        """Other modes may lie on top, and a mode is off its stack while it handles a call."""
        _native.set_watched(False)
        _thread.modes = None
        c = torch._C
        functions = [c._pop_torch_function_stack() for _ in range(c._len_torch_function_stack())]
        for mode in reversed(functions):
            if mode is not self._function:
                c._push_on_torch_function_stack(mode)

        stack = [c._get_dispatch_stack_at(i) for i in range(c._len_torch_dispatch_stack())]
        if self._dispatch in stack:
            position = stack.index(self._dispatch)
            for _ in stack[position:]:
                c._pop_torch_dispatch_stack(None)
            for mode in stack[position + 1 :]:
                c._push_on_torch_dispatch_stack(mode)


class _Thread(threading.local):
    modes: _Modes | None = None


_thread = _Thread()


def _on_alarm(compiled: bool) -> None:
    if compiled and _thread.modes is not None:
        _thread.modes.remove()
    ledger.settle_all()


@functools.cache
def _has_tripwires() -> bool:
    return _native.lay_tripwires(_on_alarm)


def _is_inside_compiled_code() -> bool:
    callback = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: None)
    return torch.compiler.is_compiling() or callback() is not None


@contextlib.contextmanager
def watching() -> Iterator[None]:
    if _thread.modes is not None or _is_inside_compiled_code() or not _has_tripwires():
        yield
        return
    modes = _Modes()
    try:
        modes.push()
        yield
    finally:
        try:
            modes.remove()
        finally:
            ledger.settle_all()
