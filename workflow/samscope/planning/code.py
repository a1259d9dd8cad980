"""A hash of the code that a step runs, since Snakemake doesn't follow Python's imports."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from samscope.planning.project import PACKAGE

# These shape no result, and nearly every step imports them.
_IGNORED = {PACKAGE / f"{name}.py" for name in ("errors", "locks", "progress")}


@cache
def code_hash(step: str) -> str:
    """Covers the step and the modules of ours that it imports, but no comment or docstring."""
    reached: set[Path] = set()
    waiting = [PACKAGE / "steps" / f"{step}.py"]
    while waiting:
        if (path := waiting.pop()) not in reached:
            reached.add(path)
            waiting += _imported_files(_syntax(path))
    source = "\n".join(ast.unparse(_syntax(path)) for path in sorted(reached - _IGNORED))
    return hashlib.sha256(source.encode()).hexdigest()[:16]


@cache
def _syntax(path: Path) -> ast.Module:
    tree = ast.parse(path.read_bytes(), path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return tree


def _imported_files(tree: ast.Module) -> Iterator[Path]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    for name in names:
        package, *parts = name.split(".")
        if package == "samscope" and (path := PACKAGE / f"{'/'.join(parts)}.py").is_file():
            yield path
