"""Both papers' artifacts, by the name of their target."""

from samscope.papers.limits.artifacts import LIMITS
from samscope.papers.prompting.artifacts import PROMPTING

ARTIFACTS = {
    f"{paper}_{name}": artifact
    for paper, artifacts in {"limits": LIMITS, "prompting": PROMPTING}.items()
    for name, artifact in artifacts.items()
}
