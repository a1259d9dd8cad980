"""What `tune` reports: the held-out scores with their intervals, as a table and in words."""

import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from samscope.core.messages import counted
from samscope.core.stand_ins import int8_remark
from samscope.finetuning.cross_validation import FULL_FRAME, TUNED, Choice
from samscope.finetuning.registry import FINETUNING_METHODS
from samscope.finetuning.training import MOST_OBJECTS
from samscope.finetuning.unet_scores import class_ious
from samscope.models.finetuned import UNTUNED
from samscope.models.unet import Labelling
from samscope.render.labels import number, with_interval
from samscope.stats.estimates import Bootstrap, Estimate

_ROW_NAMES = {FULL_FRAME: "The whole frame", UNTUNED: "Untuned SAM", TUNED: "Tuned"}
_BOOTSTRAP = Bootstrap(student=True)
_WIDTH = 100


@dataclass(frozen=True)
class Summary:
    """The scores of a `choice` among `methods`, which are described by name.

    With boxes, there is no `labelling`.
    """

    choice: Choice
    methods: Mapping[str, str]
    labelling: Labelling | None

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """Estimate each mean. The gain is over untuned SAM or, if that wasn't run, the frame."""
        rows = self.choice.held_out
        columns = {name: rows[name] for name in (*_ROW_NAMES, *self.methods) if name in rows}
        columns["gain"] = rows[TUNED] - rows[UNTUNED if UNTUNED in rows else FULL_FRAME]
        columns["cldice"] = rows[f"{TUNED}_cldice"]
        columns |= {name: rows[name] for name in ("f1", "count_error") if name in rows}
        scores = {name: _BOOTSTRAP.mean(values, rows) for name, values in columns.items()}
        return scores | ({"miou": self._by_class[-1]} if self.labelling else {})

    @cached_property
    def _by_class(self) -> list[Estimate]:
        return class_ious(self.choice.held_out, _BOOTSTRAP)

    @property
    def figures(self) -> dict[str, Any]:
        """Return the scores as they are stored and handed to Python."""
        figures: dict[str, Any] = {name: asdict(each) for name, each in self.scores.items()}
        if self.labelling:
            by_class = zip(self.labelling.classes, self._by_class, strict=False)
            figures["classes"] = {name: asdict(each) for name, each in by_class}
        return figures

    def table(self, precision: str) -> str:
        """Lay out the held-out scores, and name the methods that were tried."""
        held_out, scores = self.choice.held_out, self.scores
        scored = f"{counted(len(held_out), 'object')} (at most {MOST_OBJECTS} of an image)"
        heading = (
            f"Scores on {counted(len(held_out), 'image') if self.labelling else scored}"
            f"{int8_remark(precision)}. Each was held out from training, and its score from every "
            "choice. clDice scores the centre lines."
        )
        rows = [f"  {'':27}{'Mean IoU':38}{'clDice':8}Pieces (median)"]
        rows += [
            f"  {name:27}{with_interval(scores[key]):38}{held_out[f'{key}_cldice'].mean():<8.2f}"
            f"{held_out[f'{key}_pieces'].median():g}"
            for key, name in _ROW_NAMES.items()
            if key in scores
        ]
        rows.append(f"  {'Your masks':73}{held_out['true_pieces'].median():g}")
        rows.append(f"  {'Gain':27}{with_interval(scores['gain'], '+z.2f')}")
        tried = ", ".join(
            f"{description} ({number(scores[name].value)})"
            for name, description in self.methods.items()
            if name in scores
        )
        first, last = (textwrap.fill(text, _WIDTH) for text in (heading, f"It tried {tried}."))
        return "\n".join([first, *rows, *self._classes(), *self._objects(), "", last])

    def verdict(self, images: int, out: Path, is_compared: bool, helps: bool) -> str:
        """Say which model the file holds, and for which images its score holds."""
        method, cleaning = self.choice.method, self.choice.postprocessing
        if method == UNTUNED:
            verdict = f"Tuning doesn't clearly help here, so {out} keeps the untuned model."
        elif not (self.labelling or FINETUNING_METHODS[method].train):
            why = "Training doesn't clearly beat that free choice, so " * is_compared
            verdict = f"{why}{out} is {self.methods[method]}."
        else:
            verdict = (
                f"{out} is {self.methods[method]}, trained again on all {images} images. It takes "
                f"pixels from a probability of {cleaning.threshold}"
                + f", and drops pieces of under {cleaning.min_area} pixels"
                * (cleaning.min_area > 0)
                + "."
            )
        if self.labelling and is_compared and not cleaning.block_share:
            verdict += " SAM's features add nothing clear here, so the model never runs SAM."
        if not (is_compared or helps):
            verdict += (
                " It doesn't clearly beat untuned SAM, and is kept only because you named it."
            )
        elif is_compared and method != UNTUNED and not self.scores["gain"].ci_low > 0:
            verdict += (
                " The table shows no clear gain, since each fold chose its own method on few "
                "images. The kept method was chosen by its own score, so that score is a little "
                "too high."
            )
        score = self.scores[UNTUNED if method == UNTUNED else TUNED]
        return textwrap.fill(
            f"{verdict} The mean IoU of {with_interval(score)} holds only for images like your "
            "labelled ones. Images from another place, camera or scale may score far lower.",
            _WIDTH,
        )

    def _classes(self) -> list[str]:
        if not self.labelling or len(self.labelling.classes) < 2:
            return []
        names = [*self.labelling.classes, "Mean of the classes"]
        pairs = zip(names, map(with_interval, self._by_class), strict=True)
        heading = "The tuned model's IoU for each class, over the pixels of all those images:"
        return ["", heading, *(f"  {name:26} {score}" for name, score in pairs)]

    def _objects(self) -> list[str]:
        if "f1" not in self.scores:
            return []
        usual = self.choice.held_out["true_count"].mean()
        return [
            "",
            f"The tuned model's objects, where your labels have a mean of {usual:.1f} in an image:",
            f"  {'F1 at an IoU of 0.5':27}{with_interval(self.scores['f1'])}",
            f"  {'Error in the count':27}{with_interval(self.scores['count_error'], '.1f')}",
        ]
