"""A user's class or function that a config names as "file.py:name" or "module:name".

A run is planned from the text of its files. Only a job imports them.
"""

import ast
import hashlib
import importlib
import importlib.util
import json
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.hashing import digest_file, fingerprint
from samscope.core.paths import is_hidden, walk_files


def file_of(address: str) -> Path | None:
    """Return the file that an address names, or None if it names a module."""
    place = address.rpartition(":")[0]
    return Path(place).expanduser() if place.endswith(".py") or "/" in place else None


def source_files(address: str) -> list[Path]:
    """List the Python files behind an address, with all that they import from beside them."""
    if path := file_of(address):
        folder, waiting = path.parent, [path] if path.is_file() else []
    else:
        top = address.partition(":")[0].partition(".")[0]
        folder, waiting = Path(), _module_files(Path(top))
        if not waiting:
            spec = importlib.util.find_spec(top)  # This imports nothing, for a top-level name.
            places = spec and (spec.submodule_search_locations or [spec.origin or top])
            return [x for each in places or () for x in _module_files(Path(each).with_suffix(""))]
    found = set(waiting)
    while waiting:
        imported = {x for name in _imports(waiting.pop()) for x in _module_files(folder / name)}
        waiting += imported - found
        found |= imported
    return sorted(found)


def _module_files(stem: Path) -> list[Path]:
    files = [stem.with_suffix(".py"), *sorted(stem.rglob("*.py"))]
    return [x for x in files if x.is_file() and not is_hidden(x.relative_to(stem.parent))]


def _imports(path: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # The job that imports the file reports it.
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def code_state(address: str, options: Mapping[str, Any] | None = None) -> str:
    """Return a text that changes with the code, and with any file that its options name."""
    return f"{_digest(source_files(address))[:16]} {fingerprint(*_named_paths(options))}"


def digest_class(entry: Mapping[str, Any]) -> str:
    """Hash a model's code, its options and the content of the files that they name."""
    options = entry.get("options", {})
    named = [x for top in _named_paths(options) for x in sorted(walk_files(top)) or [top]]
    files = [*source_files(entry["class"]), *filter(Path.is_file, named)]
    text = json.dumps([entry["class"].rpartition(":")[2], options], sort_keys=True, default=str)
    return hashlib.sha256((text + _digest(files)).encode()).hexdigest()


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(" ".join(map(digest_file, files)).encode()).hexdigest()


def _named_paths(value: Any) -> list[Path]:
    """List the files and folders among some options, but for those that hold the working folder."""
    if isinstance(value, Mapping | list):
        values = value.values() if isinstance(value, Mapping) else value
        return [path for each in values for path in _named_paths(each)]
    with suppress(TypeError, OSError, RuntimeError):  # Most options are no paths.
        path = Path(value).expanduser()
        if path.exists() and not Path.cwd().is_relative_to(path.resolve()):
            return [path]
    return []


def address_problem(address: str) -> str:
    """Say what is wrong with an address, as far as the text of its file shows."""
    path, name = file_of(address), address.rpartition(":")[2]
    if path is None:
        return ""
    if not path.is_file():
        return f"{path} doesn't exist. Its path starts from the working folder, {Path.cwd()}."
    try:
        nodes = list(ast.walk(ast.parse(text := path.read_bytes())))
    except SyntaxError:  # The job's own Python may be a newer one.
        return ""
    is_open = any(isinstance(node, ast.alias) and node.name == "*" for node in nodes)
    fields = ("name", "asname", "id")
    if is_open or b"__getattr__" in text:
        return ""
    if any(getattr(node, field, None) == name for node in nodes for field in fields):
        return ""
    defined = [node.name for node in nodes if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return _undefined(str(path), name, defined)


def _undefined(place: str, name: str, defined: list[str]) -> str:
    hints = (f" Did you mean {each}?" for each in get_close_matches(name, defined, n=1))
    return f"{place} defines no {name}.{''.join(hints)}"


def import_address(address: str, key: str) -> Any:
    """Import the class or function that the config names under `key`."""
    place, _, name = address.rpartition(":")
    if problem := address_problem(address):
        raise InputError(f"{key}: {problem}")
    # To save time, a job starts with only a part of this package, and the user may need the rest.
    if not hasattr(sys.modules.get("segment_anything"), "SamPredictor"):
        sys.modules.pop("segment_anything", None)
    path = file_of(address)
    # Last, so that a user's file can't take the place of a library that we import later.
    sys.path.append(str((path.parent if path else Path()).absolute()))
    try:
        module = _run_file(path) if path else importlib.import_module(place)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{key}: {place} can't be imported: {error}. Install it where {sys.executable} runs."
        ) from error
    except Exception as error:
        raise InputError(f"{key}: {place} can't be imported.\n{traceback.format_exc()}") from error
    if not callable(found := getattr(module, name, None)):
        raise InputError(f"{key}: {_undefined(place, name, sorted(set(dir(module)) - {name}))}")
    return found


def _run_file(path: Path) -> Any:
    """Run a file from its text. Python's cache of compiled files can miss a quick edit."""
    spec = importlib.util.spec_from_file_location(f"_users_{path.stem}", path.absolute())
    if spec is None:
        raise ValueError(f"{path} isn't a Python file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path.absolute(), "exec"), vars(module))
    return module
