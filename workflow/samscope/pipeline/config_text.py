"""A config file as it was typed: what YAML lets pass, and the line that a key is on."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from samscope.core.errors import InputError


def check_text(path: Path) -> None:
    """YAML would silently keep the last of two keys."""
    waiting, seen = [_parse(path)], set()
    while waiting:
        if id(node := waiting.pop()) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if str(key.value) in lines and key.value != "<<":
                    raise InputError(
                        f"{path}, line {line}: `{key.value}` is given twice. The first is on "
                        f"line {lines[str(key.value)]}."
                    )
                lines[str(key.value)] = line
                waiting.append(value)


def with_lines(message: str, paths: Sequence[Path]) -> str:
    """Add its place to each line of a message that starts with a key, such as `limits.models`."""
    trees = {path: _parse(path) for path in paths}

    def placed(match: re.Match[str]) -> str:
        # A later file overrides an earlier one.
        found = [
            (*_find(tree, match[1].split(".")), path) for path, tree in reversed(trees.items())
        ]
        _, line, path = max(found, key=lambda each: each[0])
        return f"{match[0]} ({path}, line {line})"

    return (
        re.sub(r"^ *([a-z_][\w.]*)[: ].*", placed, message, flags=re.MULTILINE)
        if trees
        else message
    )


def _find(node: Any, keys: Sequence[str]) -> tuple[int, int]:
    """How many of the keys are there, and the line of the last of those."""
    depth, line = 0, 1
    for key in keys:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        if not (matches := [pair for pair in pairs if pair[0].value == key]):
            break
        depth, line, node = depth + 1, matches[0][0].start_mark.line + 1, matches[0][1]
    return depth, line


def _parse(path: Path) -> Any:
    content = path.read_bytes()
    try:
        # JSON is YAML, but for its tabs.
        return yaml.compose(content.replace(b"\t", b" ") if path.suffix == ".json" else content)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = (
            "YAML takes no tab here. Use spaces" if r"'\t'" in str(error.problem) else error.problem
        )
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {cause}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} can't be read as YAML: {error}") from error
