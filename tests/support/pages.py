"""The files and commands that a page of the manual shows."""

import re

from support.workflow import CHECKOUT


def blocks_in(page, language):
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def files_in(page):
    """Each block that starts with its file's name as a comment, without that line."""
    lines = (block.partition("\n") for block in blocks_in(page, "(?:python|yaml)"))
    return {first.removeprefix("# "): rest for first, _, rest in lines if first.startswith("# ")}
