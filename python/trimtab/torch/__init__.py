"""Builds PyTorch models without the random fills that loading their weights overwrites.

Both blocks work with or without `trimtab run` and `enable()`, and apply to the thread that enters
them. Entering one imports PyTorch.
"""

import contextlib
import importlib
from collections.abc import Iterator

from .. import _native
from ._running import exempt_from_skipping, running_fills

__all__ = ["deferred_init", "skip_init"]


# What putting fills off needs from `torch._C`. Without one of them, fills run at once.
_INTERNALS = """
    DisableTorchFunction _DisableTorchDispatch _DisableFuncTorch _has_storage _functorch _dynamo
    _push_on_torch_function_stack _pop_torch_function_stack _len_torch_function_stack
    _push_on_torch_dispatch_stack _pop_torch_dispatch_stack _len_torch_dispatch_stack
    _get_function_stack_at
    _get_dispatch_stack_at _disabled_torch_function_impl _dispatch_tls_is_dispatch_key_excluded
"""


def _watching() -> contextlib.AbstractContextManager[None]:
    internals = importlib.import_module("torch._C")
    if not all(hasattr(internals, name) for name in _INTERNALS.split()):
        return contextlib.nullcontext()
    from ._watch import watching

    return watching()


@contextlib.contextmanager
def deferred_init() -> Iterator[None]:
    """Puts off large `uniform_` and `normal_` fills of the CPU tensors that are made in the block.

    A fill is dropped if its tensor is wholly overwritten or freed. Any other runs when its tensor
    is first used, or when the block ends. Values and generators end up as they would without it.
    """
    importlib.import_module("torch")
    if not _native.attach_to_pytorch():
        yield
        return
    with running_fills(), _watching():
        yield


@contextlib.contextmanager
def skip_init() -> Iterator[None]:
    """Leaves out large `uniform_` and `normal_` fills on the CPU. Generators still advance.

    Those tensors hold arbitrary values, so the caller must overwrite every one of them.
    """
    # It draws again for as long as it reads values that are out of range.
    exempt_from_skipping(importlib.import_module("torch.nn.init"), "_no_grad_trunc_normal_")
    _native.begin_skip_init()
    try:
        yield
    finally:
        _native.end_skip_init()
