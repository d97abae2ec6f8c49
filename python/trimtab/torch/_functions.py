"""What each of PyTorch's Python functions may do to tensors, besides running operators."""

import enum
import types as builtin_types
from collections.abc import Iterable
from typing import Any

import torch

from ._operations import Arguments


class Reach(enum.Enum):
    OPERATORS = enum.auto()  # Nothing, so the dispatch mode decides.
    ARGUMENTS = enum.auto()  # It reaches its arguments' memory, and may run operators on others.
    ARGUMENTS_ONLY = enum.auto()  # Native code, which knows no other tensors.
    ANYTHING = enum.auto()  # It runs the program's code while the function mode is off its stack.


_DIRECT_METHODS = """
    data_ptr const_data_ptr untyped_storage storage _typed_storage storage_type is_shared
    share_memory_ numpy tolist __array__ __dlpack__ __repr__ __format__ __reduce_ex__ __deepcopy__
    new new_tensor item __float__ __int__ __bool__ __complex__
"""
_DIRECT_USES = {getattr(torch.Tensor, name, None) for name in _DIRECT_METHODS.split()}
_CALLING_BACK = {
    *(torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad),
    *(torch.Tensor.apply_, torch.Tensor.map_, torch.Tensor.map2_),
}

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
"""
_MAY_WAIT = frozenset(_MAY_WAIT_NAMES.split())
_NATIVE = (builtin_types.BuiltinFunctionType, builtin_types.MethodDescriptorType)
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


def _is_custom_operator(func: object) -> bool:
    """A composite one never reaches a dispatch mode."""
    if isinstance(func, torch._ops.OpOverload):
        func = func.overloadpacket
    if not isinstance(func, torch._ops.OpOverloadPacket):
        return False
    return not func._qualified_op_name.startswith(("aten::", "prim::", "profiler::"))


def _copies_other_tensors(tensor: torch.Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return bool(vars(tensor)) or (tensor.is_leaf and tensor.grad is not None)


def reach_of(func: Any, types: Iterable[type[torch.Tensor]], arguments: Arguments) -> Reach:
    if func in _CALLING_BACK or _is_custom_operator(func) or any(map(_overrides_functions, types)):
        return Reach.ANYTHING
    if func is torch.Tensor.__deepcopy__ and _copies_other_tensors(arguments[0]):
        return Reach.ANYTHING
    # Assigning to one element can bypass the dispatcher.
    if func in _DIRECT_USES or (func is torch.Tensor.__setitem__ and not _is_whole(arguments[1])):
        return Reach.ARGUMENTS
    if isinstance(func, _NATIVE):
        name = func.__name__
        if name not in _MAY_WAIT and not name.startswith(("is_", "_is_")):
            return Reach.ARGUMENTS_ONLY
    return Reach.OPERATORS
