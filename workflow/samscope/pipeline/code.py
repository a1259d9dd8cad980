"""A hash of the code that a step runs, since Snakemake doesn't follow Python's imports."""

import ast
import hashlib
import re
from collections import defaultdict
from functools import cache
from itertools import chain
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.project import PACKAGE

_ADDRESS = re.compile(r"samscope(?:\.\w+)+:\w+")
# The first three shape no result. An artifact's job adds its own entry of the last.
_IGNORED = {
    f"samscope.{name}" for name in ("core.errors", "core.locks", "core.progress", "papers.registry")
}
# Stands for a module's statements that define no name.
_SIDE_EFFECTS = "__module__"


@cache
def code_hash(text: str) -> str:
    """Covers the text, each "module:name" in it, and every definition of ours that those reach.

    Comments, docstrings and the other functions of a module don't count.
    """
    reached: dict[str, str] = {}
    waiting = _ADDRESS.findall(text)
    while waiting:
        if (address := waiting.pop()) not in reached:
            reached[address], used = _definition(address)
            waiting += used
    return hashlib.sha256(repr([text, sorted(reached.items())]).encode()).hexdigest()[:16]


@cache
def _definition(address: str) -> tuple[str, list[str]]:
    """Its source, and the addresses that it uses."""
    module, name = address.split(":")
    if module in _IGNORED:
        return "", []
    defined = _statements(module)
    statements = defined.get(name, [])
    source = "\n".join(map(ast.unparse, statements))
    used = [f"{module}:{_SIDE_EFFECTS}", *_ADDRESS.findall(source)]
    for node in chain.from_iterable(map(ast.walk, statements)):
        match node:
            case ast.Name(id=other) if other in defined:
                used.append(f"{module}:{other}")
            case ast.ImportFrom(module=str(origin)) if origin.startswith("samscope."):
                for alias in node.names:
                    inner = f"{origin}.{alias.name}"
                    is_module = _file(inner).exists()
                    used += (
                        [f"{inner}:{each}" for each in _statements(inner)]
                        if is_module
                        else [f"{origin}:{alias.name}"]
                    )
    return source, used


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """A module's top-level statements, by the name that each defines."""
    if not _file(module).exists():
        raise InputError(f"There is no module {module}.")
    tree = ast.parse(_file(module).read_bytes(), _file(module))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    defined = defaultdict(list)
    for statement in tree.body:
        for name, part in _names(statement):
            defined[name].append(part)
    return dict(defined)


def _names(statement: ast.stmt) -> list[tuple[str, ast.stmt]]:
    match statement:
        case (
            ast.FunctionDef(name=name)
            | ast.ClassDef(name=name)
            | ast.AnnAssign(target=ast.Name(id=name))
        ):
            return [(name, statement)]
        case ast.ImportFrom():
            return [
                (each.asname or each.name, ast.ImportFrom(statement.module, [each], 0))
                for each in statement.names
            ]
        case ast.Import():
            return [
                (each.asname or each.name.partition(".")[0], statement) for each in statement.names
            ]
        case ast.Assign(targets=[ast.Name() | ast.Tuple() as target]):
            return [(each.id, statement) for each in ast.walk(target) if isinstance(each, ast.Name)]
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            return []
    return [(_SIDE_EFFECTS, statement)]


def _file(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
