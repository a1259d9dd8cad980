"""Checking a config against the schema, and filling in its defaults."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError, validators

from samscope.core.errors import InputError
from samscope.core.project import PROJECT
from samscope.datasets.registry import READERS


def check_config(raw: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with the defaults filled in. Every problem is reported, with its key."""
    config = deepcopy(dict(raw))

    def check_reference(_: Any, section: str, name: Any, __: Any) -> Iterator[ValidationError]:
        entries = config.get(section)
        if isinstance(name, str) and isinstance(entries, dict) and name not in entries:
            yield ValidationError(f"{name!r} is not in `{section}`{_suggestion(name, entries)}")

    def check_kind(_: Any, kind: str, name: Any, __: Any) -> Iterator[ValidationError]:
        with suppress(KeyError, TypeError):  # The other checks report these.
            if config["datasets"][name]["kind"] != kind:
                yield ValidationError(f"{name!r} isn't of kind {kind}")

    validator = validators.extend(
        Draft202012Validator,
        {"properties": _properties_with_defaults, "x-names": check_reference, "x-kind": check_kind},
        # YAML reads 5.0 as a float, which JSON Schema would let pass as an integer.
        type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
            "integer", lambda _, value: type(value) is int
        ),
    )
    problems = sorted(
        {
            line
            for error in validator(full_schema()).iter_errors(config)
            for line in _describe(error)
        }
    )
    if not problems and (limits := config.get("limits")):
        problems = [
            f"limits.only_on.{name}: the first of the models is scored on every data set"
            for name in limits.get("only_on", {}).keys() & limits["models"][:1]
        ]
    if problems:
        raise InputError("\n  ".join(["The config is invalid:", *problems]))
    return config


def full_schema() -> dict[str, Any]:
    """The schema's file, with a kind of data set for each reader."""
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
