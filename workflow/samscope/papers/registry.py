"""Both papers, and their artifacts and the leaderboard's by the name of their target."""

import re
from dataclasses import dataclass

from samscope.papers.leaderboard.artifacts import LEADERBOARD
from samscope.papers.limits.artifacts import LIMITS
from samscope.papers.prompting.artifacts import PROMPTING

ARTIFACTS = {
    f"{paper}_{name}": artifact
    for paper, artifacts in {"limits": LIMITS, "prompting": PROMPTING}.items()
    for name, artifact in artifacts.items()
} | LEADERBOARD


@dataclass(frozen=True)
class Paper:
    """What a paper `says`, and its numbered tables and figures in the `order` of its pages."""

    authors: str
    arxiv: str
    says: str
    order: str


PAPERS = {
    "limits": Paper(
        "Zhang, Konz, Kramer and Mazurowski",
        "2412.04243",
        "SAM fails on tree-like objects, and on objects whose texture is like their surroundings'",
        """figure1 figure2 figure3 table1 figure4 table2 figure5 figure6 figure7 figure8 figure9
        table3 figure10 figure11 figure12 table4 table5 table6 table7 table8 table9 table10
        figure13 table11""",
    ),
    "prompting": Paper(
        "Quesada, Fowler, Alotaibi, Prabhushankar and AlRegib",
        "2410.22048",
        "people place point prompts better than six automated strategies do",
        "figure2 table1 table2 table3 table4 figure4 figure5",
    ),
}


def paper_number(target: str) -> str:
    """Return what its paper calls an artifact, such as "Table IV", or "" if it is our own."""
    if not (match := re.fullmatch(r"(\w+)_(table|figure)(\d+)", target)):
        return ""
    paper, kind, number = match.groups()
    if (paper, kind) == ("prompting", "table"):
        number = ("I", "II", "III", "IV")[int(number) - 1]
    return f"{kind.title()} {number}"
