"""mypy's stubtest cannot see into nanobind's functions, so this reads their own signatures."""

import ast
from pathlib import Path

import pytest

from trimtab import _native

STUBS = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text())
CLASSES = [node for node in STUBS.body if isinstance(node, ast.ClassDef)]


def public(names):
    return {name for name in names if not name.startswith("_")}


def parameters(function):
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return ast.unparse(function.args)


@pytest.mark.parametrize("scope", [STUBS, *CLASSES], ids=lambda s: getattr(s, "name", "module"))
def test_the_stubs_give_the_extensions_names_parameters_and_docstrings(scope):
    owner = _native if scope is STUBS else getattr(_native, scope.name)
    stubs = {n.name: n for n in scope.body if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    assert public(stubs) == public(vars(owner))

    for name in public(stubs):
        stub, real = stubs[name], getattr(owner, name)
        assert (ast.get_docstring(stub) or "") in real.__doc__
        if isinstance(stub, ast.FunctionDef) and not isinstance(real, property):
            signature = real.__doc__.splitlines()[0]
            assert parameters(stub) == parameters(ast.parse(f"def {signature}: ...").body[0])
