"""`samscope inspect`: what is read from a user's files, before any model is loaded."""

from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.messages import counted
from samscope.core.paths import CONTACT_SHEET, USUAL_IMAGE_SUFFIXES
from samscope.datasets.data_files import DataFiles
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.render.contact_sheet import contact_sheet, overlay_masks

_MOST_SHOWN = 16


def run_inspection(files: DataFiles, out: Path) -> None:
    """Print what is read from the files, and draw a contact sheet of some of the images."""
    read = DatasetSummary(list_user_data(files.images, files.masks, files.reading))
    print(read.summary())
    if not read.records:
        raise InputError("No object could be read.")
    # The images are read in a random order, so these are a fair sample.
    shown = sorted(read.records[:_MOST_SHOWN], key=lambda record: record.image)
    tiles = [
        (
            overlay_masks(each.pixels(), (mask for _, mask in each.masks()), each.void()),
            f"{each.image}: {counted(len(each.objects), 'object')}",
        )
        for each in shown
    ]
    path = out if out.suffix.lower() in USUAL_IMAGE_SUFFIXES else out / CONTACT_SHEET
    with atomic(path) as draft:
        contact_sheet(tiles).save(draft)
    print(f"\nThe contact sheet, with {len(shown)} of the images, is {path}")
