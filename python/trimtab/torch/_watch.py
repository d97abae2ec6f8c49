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
from ._functions import Reach, reach_of
from ._ledger import ledger
from ._operations import Arguments, Operator, Options, aten, overrides_dispatch, perform, use


def _is_top_dispatch_mode(mode: object) -> bool:
    depth = torch._C._len_torch_dispatch_stack()
    return depth > 0 and torch._C._get_dispatch_stack_at(depth - 1) is mode


class _FunctionMode(TorchFunctionMode):
    def __init__(self, operators: TorchDispatchMode) -> None:
        super().__init__()
        self._operators = operators

    def __torch_function__(
        self, func: Any, types: Any, args: Arguments = (), kwargs: Options | None = None
    ) -> Any:
        options = kwargs or {}
        reach = reach_of(func, types, args)
        excluded = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
        if reach is Reach.ANYTHING or excluded or not torch._C._len_torch_dispatch_stack():
            return _call_deferring_nothing(func, args, options)
        if reach is not Reach.OPERATORS:
            with torch._C.DisableTorchFunction():
                use([*args, *options.values()])
        if reach is not Reach.ARGUMENTS_ONLY or not _is_top_dispatch_mode(self._operators):
            return func(*args, **options)
        # Under any dispatch mode, some functions take another algorithm or skip a check.
        try:
            torch._C._pop_torch_dispatch_stack(None)
            return func(*args, **options)
        finally:
            if not _is_top_dispatch_mode(self._operators):
                torch._C._push_on_torch_dispatch_stack(self._operators)


def _call_deferring_nothing(func: Any, args: Arguments, options: Options) -> Any:
    if ledger:
        ledger.settle_all()
    outer = _thread.defers
    try:
        _thread.defers = False
        return func(*args, **options)
    finally:
        _thread.defers = outer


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
        paused = _thread.modes is None or not _thread.defers
        if foreign or paused or torch._C._len_torch_dispatch_stack():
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
        self._dispatch = _DispatchMode()  # type: ignore[no-untyped-call]
        self._function = _FunctionMode(self._dispatch)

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
    defers = True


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
