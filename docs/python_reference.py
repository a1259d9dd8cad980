"""Rewrites the reference in python.md from the public docstrings. Run it after changing one."""

import inspect
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import samscope
from samscope.models.predictor import Model

PUBLIC = {name: getattr(samscope, name) for name in samscope.__all__}
PUBLIC |= {"Model.embed": Model.embed, "Model.predict": Model.predict}
PUBLIC |= {"Model.predict_objects": Model.predict_objects}
_HEADING = "## Reference\n"


def sections(function: Callable[..., Any]) -> dict[str, str]:
    """Split a numpydoc docstring by its headings. The summary has the heading ""."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function) or "", flags=re.MULTILINE)
    return dict(zip(["", *parts[1::2]], map(str.strip, parts[::2]), strict=True))


def fields(section: str) -> list[tuple[str, str, str]]:
    """Return the name, type and description of each entry under Parameters or Returns."""
    found = []
    for heading, description in re.findall(r"^(\S.*)\n?((?: .*\n?)*)", section, re.MULTILINE):
        name, _, kind = heading.rpartition(" : ")
        found.append((name, kind, " ".join(description.split())))
    return found


def _signature(name: str, function: Callable[..., Any]) -> str:
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    called = name.replace("Model.", "model.") if "." in name else f"samscope.{name}"
    return textwrap.fill(f"{called}{inspect.Signature(parameters)}", 96, subsequent_indent="    ")


def _markdown(name: str, function: Callable[..., Any]) -> str:
    """Write a function's summary, parameters and result. The rest is left to `help()`."""
    parts = sections(function)
    lines = [
        f"- `{field}` ({re.sub(', (optional|default .*)$', '', kind)}): {about}"
        for field, kind, about in fields(parts["Parameters"])
    ]
    results = [f"Returns {kind}: {about}" for _, kind, about in fields(parts["Returns"])]
    heading = f"### {name}", f"```python\n{_signature(name, function)}\n```"
    return "\n\n".join([*heading, parts[""].partition("\n\n")[0], "\n".join(lines), *results])


def with_reference(page: str) -> str:
    """Return the page with all that follows its reference's heading written anew."""
    note = "`python docs/python_reference.py` writes this section from the docstrings."
    entries = [_markdown(name, function) for name, function in PUBLIC.items()]
    return "\n".join([page.partition(_HEADING)[0] + _HEADING, "\n\n".join([note, *entries]), ""])


if __name__ == "__main__":
    path = Path(__file__).with_name("python.md")
    path.write_text(with_reference(path.read_text(encoding="utf-8")), encoding="utf-8")
