"""Checking a config against the schema, and filling in its defaults."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError, validators

from samscope.core.errors import InputError
from samscope.core.paths import PROJECT
from samscope.datasets.registry import READERS
from samscope.methods.registry import METHODS
from samscope.papers.prompting.inputs import AVERAGES, HUMAN

# For each kind of data set that is made from others, the keys that name them.
MADE_FROM = {
    "synthetic_trees": ("masks", "textures"),
    "branching_shapes": ("textures",),
    "lattices": ("textures",),
    "magnified_crops": ("objects",),
    "styled_objects": ("objects", "textures"),
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NO_ROLES = ("models", "only_on", "texture_network", "stage_fitting", "held_out")
# The two kinds of entry in `models`, each with its other keys.
_MODEL_KEYS = {"weights": ("revision", "pipeline", "variant"), "class": ("options", "conda")}
_OF_TYPE = ("type", "enum", "anyOf", "pattern")


def check_config(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy with the defaults filled in, or report every problem with its key."""
    config = deepcopy(dict(raw))

    def check_reference(_: Any, section: str, name: Any, __: Any) -> Iterator[ValidationError]:
        entries = config.get(section)
        if isinstance(name, str) and isinstance(entries, dict) and name not in entries:
            yield ValidationError(f"{name!r} is not in `{section}`{_suggestion(name, entries)}")

    def check_kind(_: Any, kind: str, name: Any, __: Any) -> Iterator[ValidationError]:
        with suppress(KeyError, TypeError):  # The other checks report these.
            if config["datasets"][name]["kind"] != kind:
                yield ValidationError(f"{name!r} isn't of kind {kind}")

    def check_network(_: Any, __: Any, name: Any, ___: Any) -> Iterator[ValidationError]:
        with suppress(KeyError, TypeError):
            if "class" in config["models"][name]:
                yield ValidationError(f"{name!r} is a class, and this needs a network's `weights`")

    checks = {"x-names": check_reference, "x-kind": check_kind, "x-network": check_network}
    validator = validators.extend(
        Draft202012Validator,
        {"properties": _properties_with_defaults, **checks},
        # YAML reads 5.0 as a float, which JSON Schema would let pass as an integer.
        type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
            "integer", lambda _, value: type(value) is int
        ),
    )
    errors = list(validator(full_schema()).iter_errors(config))
    while sum(_respell(config, error) for error in errors):
        errors = list(validator(full_schema()).iter_errors(config))
    problems = sorted({line for error in errors for line in _describe(error)})
    problems = problems or list(_own_code_problems(config))
    if not problems and (limits := config.get("limits")):
        problems = [
            f"limits.only_on.{name}: the first of the models is scored on every data set"
            for name in limits.get("only_on", {}).keys() & limits["models"][:1]
        ]
        problems += [
            f"limits.held_out: {name} is in limits.{role} too, so it isn't held out"
            for name in limits.get("held_out", {}).get("datasets", [])
            for role, cast in limits.items()
            if role not in _NO_ROLES and name in ([cast] if isinstance(cast, str) else cast)
        ]
    if not problems and (section := config.get("leaderboard")):
        section.setdefault("models", list(config.get("limits", {}).get("models", [])))
        if not section["models"]:
            problems = ["leaderboard: it needs `limits.models`, the models to score"]
    if problems:
        raise InputError("\n  ".join(["The config is invalid:", *problems]))
    return config | {"seed": config.get("seeds", [config["seed"]])[0]}


def _own_code_problems(config: Mapping[str, Any]) -> Iterator[str]:
    """Check the entries of `models` and the users' strategies, more clearly than a schema can."""
    addresses = {}
    for name, entry in config["models"].items():
        kinds = [key for key in _MODEL_KEYS if key in entry]
        if len(kinds) != 1:
            yield f"models.{name}: it needs either `weights` or `class`"
            continue
        for key in entry.keys() - {*kinds, *_MODEL_KEYS[kinds[0]]}:
            yield f"models.{name}.{key}: it doesn't go with `{kinds[0]}`"
        if re.search(r"\.py(:\w+)?$", source := entry.get("weights", "")):
            example = source if ":" in source else f"{source}:MyModel"
            yield f'models.{name}.weights: {source} is code. Write `class: "{example}"` instead'
        if "class" in entry:
            addresses[f"models.{name}.class"] = entry["class"]
    for name, address in config.get("prompting", {}).get("strategies", {}).items():
        addresses[f"prompting.strategies.{name}"] = address
        if name in (*METHODS, *AVERAGES, HUMAN):
            yield f"prompting.strategies.{name}: the tables use this name already"
    for key, address in addresses.items():
        if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+", address):
            yield f'{key}: {address!r} must be like "mine.py:name", or like "my.module:name"'


def parents_of(dataset: Mapping[str, Any], *keys: str) -> list[str]:
    """List the data sets that one with these settings is made from: those under `keys`, or all."""
    values = [dataset[key] for key in keys or MADE_FROM.get(dataset["kind"], ())]
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]


def seed_folders(config: Mapping[str, Any]) -> dict[int, str]:
    """Return what each seed's results have before their names. The first seed's have nothing."""
    return {config["seed"]: ""} | {x: f"seeds/{x}/" for x in config.get("seeds", [])[1:]}


def _respell(config: dict[str, Any], error: Any) -> bool:
    """Turn a refused value into the number or boolean that it spells, and say if it spells one.

    YAML reads 1e3 as a text, and so does `--config` with any value inside a list or a mapping.
    """
    value = error.instance
    # A key that is refused gives an error at its mapping, which holds no such value.
    if not (isinstance(value, str | float) and error.validator in _OF_TYPE) or (
        "propertyNames" in error.absolute_schema_path
    ):
        return False
    meant: Any = _BOOLEANS.get(str(value).lower(), value)
    with suppress(ValueError, OverflowError):
        number = float(value)
        meant = int(number) if number == int(number) else number
    *parents, last = error.absolute_path
    place = reduce(getitem, parents, config)
    is_new, place[last] = type(meant) is not type(place[last]), meant
    return is_new


@cache
def full_schema() -> dict[str, Any]:
    """Load the schema, and add a kind of data set for each reader."""
    schema: dict[str, Any] = yaml.safe_load(
        (PROJECT / "workflow/schemas/config.schema.yaml").read_bytes()
    )
    parts = schema["$defs"]
    for kind, reader in READERS.items():
        keys = {**parts["shared_keys"]["raw"]["properties"], **reader.keys}
        keys |= {name: parts["reading"]["properties"][name] for name in reader.shared.split()}
        if reader.source:
            keys["source"] = keys["source"] | {"default": reader.source}
        parts["dataset"]["properties"]["kind"]["enum"].append(kind)
        parts["dataset"]["allOf"].append(
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind}}},
                "then": {
                    "additionalProperties": False,
                    "required": reader.required,
                    "properties": keys,
                },
            }
        )
    return schema


def _properties_with_defaults(
    validator: Any, properties: dict[str, Any], instance: Any, schema: Any
) -> Iterator[ValidationError]:
    if isinstance(instance, dict):
        for key, rule in properties.items():
            if "default" in rule:
                instance.setdefault(key, deepcopy(rule["default"]))
    yield from Draft202012Validator.VALIDATORS["properties"](
        validator, properties, instance, schema
    )


def _describe(error: Any) -> Iterator[str]:
    path = [str(part) for part in error.absolute_path]
    if error.validator == "additionalProperties":
        known = error.schema["properties"]
        for key in error.instance.keys() - known.keys():
            yield f"{'.'.join([*path, str(key)])}: unknown key{_suggestion(str(key), known)}"
    elif error.validator == "required":
        for key in set(error.validator_value) - error.instance.keys():
            yield f"{'.'.join([*path, key])}: missing"
    else:
        yield f"{'.'.join(path)}: {error.message}"


def _suggestion(word: str, known: Mapping[str, Any]) -> str:
    matches = get_close_matches(word, [str(key) for key in known], n=1)
    return f" (did you mean {matches[0]!r}?)" if matches else ""


def check_yaml(path: Path) -> None:
    """Refuse a file that isn't YAML, or that gives a key twice, which YAML would let pass."""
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


def with_places(message: str, paths: Sequence[Path], overrides: Mapping[str, Any]) -> str:
    """Say where each key that starts a line of the message was set: in a file or in `--config`."""
    trees = {f"{path}, line {{}}": _parse(path) for path in paths}
    trees["given with --config"] = yaml.compose(json.dumps(overrides, default=str))

    def placed(match: re.Match[str]) -> str:
        # A later place overrides an earlier one.
        found = [(*_find(trees[place], match[1].split(".")), place) for place in reversed(trees)]
        depth, line, place = max(found, key=lambda each: each[0])
        return f"{match[0]} ({place.replace('line {}', f'line {line}')})" if depth else match[0]

    return re.sub(r"^ *([a-z_][\w.]*)[: ].*", placed, message, flags=re.MULTILINE)


def _find(node: Any, keys: Sequence[str]) -> tuple[int, int]:
    """Return how many of the keys are there, and the line of the last of those."""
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
