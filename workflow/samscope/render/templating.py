"""HTML pages that are one file each, and need no network."""

from pathlib import Path
from typing import Any

import jinja2

from samscope.core.words import counted
from samscope.render.labels import label
from samscope.render.numbers import number


def fill_page(template: Path, **values: Any) -> str:
    """A template may include the files beside it, and the shared `page.css`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": counted, "label": label, "number": number}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template(template.name).render(**values)
