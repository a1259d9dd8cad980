"""The fingerprint of a stage's code, which both reruns its jobs and keys what they cache."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.paths import PACKAGE

_ADDRESS = re.compile(r"samscope(?:\.\w+)+:\w+")
# None of these shapes a result. An artifact's job adds its own entry of the papers' registry.
_IGNORED = re.compile(
    r"samscope\.(core\.(cache|code_hash|errors|locks|messages):|core\.file_io:atomic$"
    r"|papers\.registry:)"
)
# Stands for a module's statements that define no name.
_SIDE_EFFECTS = "__module__"


@cache
def code_hash(*parts: str | Callable[..., Any]) -> str:
    """Hash some functions or classes, and every definition of ours that they reach.

    A part may also be a text, which counts together with each "module:name" in it. Comments,
    docstrings and the other definitions of a module don't count.
    """
    text = " ".join(
        part if isinstance(part, str) else f"{part.__module__}:{part.__name__}" for part in parts
    )
    waiting = _ADDRESS.findall(text)
    for module, name in (address.split(":") for address in waiting):
        if name not in _statements(module):
            raise InputError(f"{module} defines no {name}.")
    reached: dict[str, str] = {}
    while waiting:
        if (address := waiting.pop()) not in reached and not _IGNORED.match(address):
            reached[address], used = _definition(address)
            waiting += used
    return hashlib.sha256(repr([text, sorted(reached.items())]).encode()).hexdigest()[:16]


@cache
def _definition(address: str) -> tuple[str, list[str]]:
    """Return a definition's source without docstrings, and the addresses that it uses."""
    module, name = address.split(":")
    defined = _statements(module)
    statements = defined.get(name, [])
    nodes = list(chain.from_iterable(map(ast.walk, statements)))
    for node in nodes:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    source = "\n".join(map(ast.unparse, statements))
    used = [f"{module}:{_SIDE_EFFECTS}", *_ADDRESS.findall(source)]
    for node in nodes:
        match node:
            case ast.Name(id=other) if other in defined:
                used.append(f"{module}:{other}")
            case ast.ImportFrom(module=str(origin)) if origin.startswith("samscope."):
                for alias in node.names:
                    inner = f"{origin}.{alias.name}"
                    if _file(inner).exists():  # A whole module is imported.
                        used += [f"{inner}:{each}" for each in _statements(inner)]
                    else:
                        used.append(f"{origin}:{alias.name}")
    return source, used


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """Return a module's top-level statements, by the name that each defines."""
    if not _file(module).exists():
        raise InputError(f"There is no module {module}.")
    tree = ast.parse(_file(module).read_bytes(), _file(module))
    if ast.get_docstring(tree):
        del tree.body[0]
    defined = defaultdict(list)
    for statement in tree.body:
        for name, part in _names(statement):
            defined[name].append(part)
    return dict(defined)


def _names(statement: ast.stmt) -> list[tuple[str, ast.stmt]]:
    """Pair each name that a statement defines with the part of the statement that defines it."""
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
