"""The audit's report, as one HTML file that needs no network."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from samscope.audit import answer, findings
from samscope.audit.findings import Findings
from samscope.audit.pictures import scatter_plots, thumbnails
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.words import counted
from samscope.datasets.object_set import PAST_LIMIT, Picture
from samscope.measures.settings import FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.registry import STRATEGIES
from samscope.render.labels import label
from samscope.stats.estimates import MIN_N

# These bound the page's size, however many objects there are.
_MOST_SHOWN = 60
_MOST_SKIPS_LISTED = 200

_CONSTANTS = {
    "FAILURE_IOU": FAILURE_IOU,
    "FAIR_IOU": answer.FAIR_IOU,
    "GOOD_IOU": answer.GOOD_IOU,
    "LOW_SEPARABILITY": findings.LOW_SEPARABILITY,
    "MIN_IMAGES_TO_PREDICT": findings.MIN_IMAGES_TO_PREDICT,
    "MIN_N": MIN_N,
    "MIN_OBJECTS_TO_PREDICT": findings.MIN_OBJECTS_TO_PREDICT,
    "MOST_CLICKS": MOST_CLICKS,
    "PREDICTORS": findings.PREDICTORS,
    "TREE_LIKE_CPR": TREE_LIKE_CPR,
}


def render_page(
    template: Path,
    found: Findings,
    paragraphs: Sequence[str],
    pictures: Sequence[Picture],
    skipped: pd.DataFrame,
    about: Mapping[str, Any],
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "count": counted,
        "label": label,
        "leader": answer.leader,
        "number": answer.number,
    }
    is_past_limit = skipped["reason"].str.startswith(PAST_LIMIT)
    skipped = skipped[~is_past_limit]
    return environment.from_string(template.read_text(encoding="utf-8")).render(
        **_CONSTANTS,
        **about,
        found=found,
        answer=paragraphs,
        strategies=[name for name in found.prompts if name in STRATEGIES],
        scatter_plots=scatter_plots,
        worst=list(_worst(found, {picture.image: picture for picture in pictures})),
        skipped=skipped.head(_MOST_SKIPS_LISTED).to_dict("records"),
        skipped_count=len(skipped),
        past_limit=int(is_past_limit.sum()),
        short_of_points=found.scores[found.scores["note"] != ""]
        .groupby(["image", "object"])
        .ngroups,
        stand_ins=merge_stand_ins([*found.objects["stand_ins"], *found.scores["stand_ins"]]),
    )


def _worst(found: Findings, pictures: Mapping[str, Picture]) -> Iterator[dict[Any, Any]]:
    """Each model's worst objects, under the first prompt."""
    for model in found.models if len(found.objects) else []:
        share = max(_MOST_SHOWN // len(found.models), 1)
        for row in found.rows(model, found.prompts[0]).nsmallest(share, "iou").to_dict("records"):
            photo, overlay = thumbnails(pictures[row["image"]], row["object"], row["mask"])
            yield row | {"photo": photo, "overlay": overlay}
