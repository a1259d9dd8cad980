"""Training, validation and test splits that keep each image on one side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from samscope.core.errors import InputError
from samscope.core.seeds import stable_hash
from samscope.datasets.object_set import Picture

_TEST_SHARE = 0.25
_VALIDATION_SHARE = 0.1


def split_groups(
    pictures: Iterable[Picture], test_images: Mapping[str, Sequence[str]], seed: int
) -> dict[tuple[str, str], str]:
    """`train`, `validation` or `test` for each (data set, group), alike for every prompt source."""
    group_of: dict[str, dict[str, str]] = defaultdict(dict)
    for picture in pictures:
        group_of[picture.dataset][picture.image] = picture.group
    splits = {}
    for dataset, groups in group_of.items():
        order = sorted(set(groups.values()), key=lambda g: stable_hash(seed, dataset, g, "split"))
        if dataset in test_images:
            for image in set(map(str, test_images[dataset])) - groups.keys():
                raise InputError(f"prompting.finetuning.test_images: {dataset} has no {image!r}.")
            test = {groups[str(image)] for image in test_images[dataset]}
        else:
            test = set(order[: _share(_TEST_SHARE, len(order))])
        rest = [group for group in order if group not in test]
        validation = set(rest[: _share(_VALIDATION_SHARE, len(rest))])
        for group in order:
            side = "test" if group in test else "validation" if group in validation else "train"
            splits[dataset, group] = side
    return splits


def _share(share: float, count: int) -> int:
    return max(round(share * count), 1)
