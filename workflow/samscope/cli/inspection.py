"""`samscope inspect`: what is read from a user's files, before any model is loaded."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from samscope.core.atomic import atomic
from samscope.core.errors import InputError
from samscope.core.messages import counted
from samscope.core.paths import CONTACT_SHEET, IMAGE_SUFFIXES
from samscope.datasets.summary import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.render.contact_sheet import contact_sheet, paint_objects

_MOST_SHOWN = 16


def run_inspection(images: Path, masks: Path, out: Path, reading: Mapping[str, Any]) -> None:
    survey = DatasetSummary(list_user_data(images, masks, reading))
    print(survey.summary())
    if not survey.records:
        raise InputError("No object could be read.")
    # The survey's order is random, so these are a fair sample.
    shown = sorted(survey.records[:_MOST_SHOWN], key=lambda record: record.image)
    tiles = [
        (
            paint_objects(each.pixels(), (mask for _, mask in each.masks()), each.void()),
            f"{each.image}: {counted(len(each.objects), 'object')}",
        )
        for each in shown
    ]
    path = out if out.suffix.lower() in IMAGE_SUFFIXES else out / CONTACT_SHEET
    with atomic(path) as draft:
        contact_sheet(tiles).save(draft)
    print(f"\nThe contact sheet, with {len(shown)} of the images, is {path}")
