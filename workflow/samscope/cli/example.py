"""`samscope example`: a folder of generated images on which to try the other commands."""

from pathlib import Path

import numpy as np
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.datasets.demo_scenes import vessels_on_tissue

_LABELLED, _NEW = 6, 3


def write_example(out: Path) -> None:
    """Write labelled images to images/ and masks/, and others with no masks to new/."""
    if (out := out.expanduser()).exists():
        raise InputError(f"{out} exists already. Name a new folder.")
    with atomic(out) as draft:
        for number in range(1, _LABELLED + _NEW + 1):
            image, mask = vessels_on_tissue(np.random.default_rng(number))
            files = {"images": image, "masks": mask} if number <= _LABELLED else {"new": image}
            for folder, values in files.items():
                (draft / folder).mkdir(parents=True, exist_ok=True)
                Image.fromarray(values).save(draft / folder / f"{number}.png")
    print(
        f"{out / 'images'} has {_LABELLED} generated images of vessels, and {out / 'masks'} their "
        f"masks. {out / 'new'} has {_NEW} more to segment."
    )
