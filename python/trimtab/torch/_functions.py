"""What each of PyTorch's functions may do to tensors, besides running operators.

Those that are written in Python are not told of the function mode, which sees the calls that they
make instead.
"""

import enum
import types as builtin_types
from collections.abc import Iterable
from typing import Any

import torch

from ._operations import Arguments


class Reach(enum.Enum):
    OPERATORS = enum.auto()  # Nothing, and it does no arithmetic, so the dispatch mode decides.
    ARGUMENTS = enum.auto()  # Native code, which may use its arguments and knows no other tensors.
    ANYTHING = enum.auto()  # It runs the program's code while the function mode is off its stack.


_CALLING_BACK = {torch.Tensor.apply_, torch.Tensor.map_, torch.Tensor.map2_}

# The native functions that may leave a fill waiting: they describe, view, make, convert or
# overwrite a tensor. Leaving one out only costs the saving.
_MAY_WAIT_NAMES = """
    size dim ndimension numel nelement stride storage_offset element_size get_device has_names
    requires_grad_ retain_grad _has_compatible_shallow_copy_type _parse_to result_type
    as_strided chunk contiguous detach expand expand_as flatten movedim narrow permute ravel reshape
    reshape_as select split split_with_sizes squeeze swapaxes t transpose unbind unflatten unsqueeze
    view view_as
    empty empty_like empty_permuted empty_strided full full_like ones ones_like zeros zeros_like
    new_empty new_empty_strided new_full new_ones new_zeros rand randn
    to type type_as cpu clone double float half bfloat16
    copy_ fill_ zero_ uniform_ normal_
    __get__ __set__ __delete__ __getitem__
"""
_MAY_WAIT = frozenset(_MAY_WAIT_NAMES.split())
_NATIVE = (
    builtin_types.BuiltinFunctionType,
    builtin_types.MethodDescriptorType,
    builtin_types.MethodWrapperType,
    builtin_types.WrapperDescriptorType,
)
_PLAIN_OVERRIDES = (
    vars(torch.Tensor)["__torch_function__"].__func__,
    torch._C._disabled_torch_function_impl,
)


def _is_whole(index: object) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in parts)


def _overrides_functions(kind: type[torch.Tensor]) -> bool:
    override = kind.__torch_function__
    return getattr(override, "__func__", override) not in _PLAIN_OVERRIDES


def _native_name(func: object) -> str | None:
    """None for a function in Python, and for a custom operator."""
    if isinstance(func, _NATIVE) or func is torch.device:
        return func.__name__
    if isinstance(func, torch._ops.OpOverload):
        func = func.overloadpacket
    if not isinstance(func, torch._ops.OpOverloadPacket):
        return None
    namespace, _, name = str(func._qualified_op_name).partition("::")
    return name if namespace in ("aten", "prim", "profiler") else None


def reach_of(func: Any, types: Iterable[type[torch.Tensor]], arguments: Arguments) -> Reach:
    name = _native_name(func)
    if name is None or func in _CALLING_BACK or any(map(_overrides_functions, types)):
        return Reach.ANYTHING
    if name == "__setitem__":
        # Assigning to one element can bypass the dispatcher.
        return Reach.OPERATORS if _is_whole(arguments[1]) else Reach.ARGUMENTS
    may_wait = name in _MAY_WAIT or name.startswith(("is_", "_is_"))
    return Reach.OPERATORS if may_wait else Reach.ARGUMENTS
