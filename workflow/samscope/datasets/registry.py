"""The label formats, and the readers by the `kind` that a config gives a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from samscope.core.lazy import Lazy
from samscope.core.paths import IMAGE_SUFFIXES


@dataclass(frozen=True)
class LabelFormat:
    """A format of label files, which every command can read.

    `parse(files)` turns one image's `LabelFiles` into its `ImageLabels`. A folder's files are
    recognised by their `suffixes`. A format with none is one file for all images, whose path
    `parse` takes. `survey(folder, paths, rules)` returns the fields of `LabelFiles` that hold for a
    whole folder.
    """

    description: str
    suffixes: Sequence[str]
    parse: Lazy
    survey: Lazy | None = None


# Where two formats label equally many of a folder's photos, the earlier one is read.
LABEL_FORMATS = {
    "mask_images": LabelFormat(
        "images (such as .png or .tif)",
        IMAGE_SUFFIXES,
        Lazy("samscope.datasets.formats.mask_images:parse_mask_images"),
        Lazy("samscope.datasets.formats.mask_images:survey_mask_images"),
    ),
    "labelme": LabelFormat(
        "labelme's .json", [".json"], Lazy("samscope.datasets.formats.labelme:parse_labelme")
    ),
    "yolo": LabelFormat(
        "YOLO's .txt",
        [".txt"],
        Lazy("samscope.datasets.formats.yolo:parse_yolo"),
        Lazy("samscope.datasets.formats.class_names:survey_yolo"),
    ),
    "voc_xml": LabelFormat(
        "Pascal VOC's .xml", [".xml"], Lazy("samscope.datasets.formats.voc_xml:parse_voc_xml")
    ),
    "coco": LabelFormat(
        "one COCO .json given in place of the folder",
        [],
        Lazy("samscope.datasets.formats.coco:CocoFile"),
    ),
}


def describe_formats() -> str:
    *others, last = (each.description for each in LABEL_FORMATS.values())
    return f"samscope reads labels as {', '.join(others)}, or {last}"


@dataclass(frozen=True)
class Reader:
    """A way to list the images of a data set's folder.

    `read(root, settings)` yields an `Entry` for each image, and a `Skipped` for any other file.
    `shared` names the config keys that it takes from the schema's `$defs.reading`, and `keys` has
    the JSON Schema of any others. `source` is its usual entry in resources/datasets.yaml.
    `holds` is the folder of its images or masks, with any of its keys in braces.
    `paper_sizes` counts the paper's images in each split: any other number is a stand-in.
    """

    read: Lazy
    shared: str = ""
    keys: Mapping[str, Any] = field(default_factory=dict)
    required: Sequence[str] = ()
    source: str | None = None
    holds: str = ""
    paper_sizes: Mapping[str | None, int] = field(default_factory=dict)


def _choice(names: str, default: str | None = None) -> dict[str, Any]:
    return {"enum": names.split()} | ({"default": default} if default else {})


_POINTPROMPT_SETS = """baseball_bat bird bus cat clock cow dog tie stop_sign dolphin_above
    dolphin_below polyp skin breast salt_dome chalk_group"""

READERS = {
    "folder": Reader(
        Lazy("samscope.datasets.pairing:read_folders"),
        "images masks image_names mask_names masks_are threshold void background categories bands "
        "range",
    ),
    "coco": Reader(
        Lazy("samscope.datasets.formats.coco:read_coco"),
        "splits categories merge_categories include_crowds bands range",
        required=["splits"],
    ),
    "retina": Reader(
        Lazy("samscope.datasets.public_datasets:read_retina"),
        "threshold",
        source="retina_blood_vessel",
        holds="Data/train/mask",
        paper_sizes={None: 80},
    ),
    "deepglobe": Reader(
        Lazy("samscope.datasets.public_datasets:read_deepglobe"),
        "threshold",
        source="deepglobe_roads",
        holds="train",
        paper_sizes={None: 80},
    ),
    "massachusetts": Reader(
        Lazy("samscope.datasets.public_datasets:read_massachusetts"),
        "threshold",
        source="massachusetts_roads",
    ),
    "brodatz": Reader(
        Lazy("samscope.datasets.public_datasets:read_brodatz"),
        source="colored_brodatz",
        paper_sizes={None: 112},
    ),
    "dis": Reader(
        Lazy("samscope.datasets.public_datasets:read_dis"),
        "threshold",
        keys={"split": _choice("DIS-TR DIS-VD DIS-TE1 DIS-TE2 DIS-TE3 DIS-TE4", "DIS-VD")},
        source="dis5k",
        holds="DIS5K/{split}/im",
        paper_sizes={"DIS-TR": 3000, "DIS-VD": 470},
    ),
    "ishape": Reader(
        Lazy("samscope.datasets.public_datasets:read_ishape"),
        keys={
            "subset": _choice("antenna branch fence hanger log wire"),
            "split": _choice("train val", "val"),
        },
        required=["subset"],
        source="ishape",
        holds="ishape_dataset/{subset}/{split}/image",
        paper_sizes={"val": 500},
    ),
    "plittersdorf": Reader(
        Lazy("samscope.datasets.public_datasets:read_plittersdorf"),
        source="plittersdorf",
        holds="plittersdorf_instance_segmentation_coco/images",
        paper_sizes={None: 187},
    ),
    "voc": Reader(
        Lazy("samscope.datasets.public_datasets:read_voc"),
        keys={"split": _choice("train val trainval", "val")},
        source="voc2012",
        holds="VOCdevkit/VOC2012/SegmentationObject",
        paper_sizes={"val": 1449},
    ),
    "crackforest": Reader(
        Lazy("samscope.datasets.public_datasets:read_crackforest"), required=["path"], holds="image"
    ),
    "davis345": Reader(
        Lazy("samscope.datasets.public_datasets:read_davis"), required=["path"], holds="img"
    ),
    "whats_the_point": Reader(
        Lazy("samscope.datasets.public_datasets:read_whats_the_point"),
        keys={"split_components": {"const": False}},
        required=["path"],
        holds="VOC2012/SegmentationClass",
    ),
    "pointprompt": Reader(
        Lazy("samscope.datasets.pointprompt:read_pointprompt"),
        # People's clicks are for the whole object.
        keys={"subset": _choice(_POINTPROMPT_SETS), "split_components": {"const": False}},
        required=["subset"],
        source="pointprompt",
        holds="Image datasets/{subset}",
        paper_sizes={None: 400},
    ),
}
