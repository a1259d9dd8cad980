"""How results are labelled: a table's caption and layout, the headings for keys, and numbers."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from samscope.core.stand_ins import merge_stand_ins

if TYPE_CHECKING:  # The Snakefile imports this module, and has no NumPy.
    from samscope.stats.estimates import Estimate

_LABELS = {
    "adjusted_miou": "Mean IoU, minus the offset",
    "agreeing_share": "Share that agree",
    "all": "All",
    "all_real": "Photo sets, pooled",
    "altered": "Altered",
    "automated": "All six",
    "average": "Average",
    "background": "Background",
    "bar": "Bar",
    "baseball_bat": "Baseball bat",
    "bending": "Winding line for bar",
    "best_exclusion": "Best exclusion",
    "best_inclusion": "Best inclusion",
    "best_miou": "Mean IoU at best",
    "better_of_two": "The better of the script's two modes",
    "bird": "Bird",
    "box": "Box",
    "box_points": "Box and points",
    "breast": "Breast",
    "bus": "Bus",
    "cat": "Cat",
    "classifier": "Classifier",
    "clicks": "Refining clicks (simulated)",
    "clicks_85": "Clicks to 85%",
    "clicks_90": "Clicks to 90%",
    "clicks_95": "Clicks to 95%",
    "clicks_apart": "Between two people",
    "clock": "Clock",
    "condition": "Condition",
    "confident": "Most confident",
    "constant_share": "The same, with our mean in every cell",
    "contour_f": "Contour F",
    "contour_f_change": "Contour F",
    "contrast": "Contrast",
    "control": "Control",
    "controlled": "Controlled",
    "convex_hull": "Convex hull",
    "counts": "Counts of points",
    "cow": "Cow",
    "cpr": "CPR",
    "cpr_span": "Span of CPR",
    "crop_miou": "Mean IoU at zoom",
    "crop_miou_change": "Gain at zoom",
    "dataset": "Data set",
    "decoder": "Mask decoder",
    "deepglobe": "DeepGlobe",
    "depth": "Depth",
    "dis": "DIS",
    "dog": "Dog",
    "dogd": "DoGD",
    "effect": "Change",
    "encoder": "Encoder",
    "entropy": "Entropy",
    "extra_point": "Extra point",
    "failure_share": "Share that fail",
    "false": "No",
    "feedback": "Feedback (simulated)",
    "feedback_best_step": "Simulated clicker, best step",
    "feedback_last_step": "Simulated clicker, last step",
    "feedback_or_human": "Human or simulated",
    "filled_box": "Filled box",
    "filled_share": "Share filled by medoids",
    "finetuned": "Fine-tuned",
    "first": "First",
    "five_on_single_mask": "Five strategies, on the single mask",
    "five_strategies": "Five strategies, as in Table I",
    "five_with_quirks": "Five strategies at people's counts, with the quirks",
    "five_without_quirks": "Five strategies at people's counts, without the quirks",
    "gap_to_people": "Gap to people",
    "grid": "Ground truth through the grid",
    "grown_truth": "Truth grown by 3 px",
    "head": "Head on SAM",
    "held_out_miou": "Mean IoU at the other images' best",
    "high": "High",
    "hq_vit_b": "HQ-SAM ViT-B",
    "hq_vit_h": "HQ-SAM ViT-H",
    "hq_vit_l": "HQ-SAM ViT-L",
    "human": "Human",
    "instances_all": "All instances",
    "iou": "IoU",
    "iou_after_five": "IoU after five",
    "kendall_tau": "τ",
    "kendall_tau_cv": "τ",
    "kendall_tau_ungrouped": "τ",
    "kmedoids": "K-medoids",
    "kmedoids_on_single_mask": "K-medoids, on the single mask",
    "labelled": "Labelled images",
    "length": "Length",
    "lengthening": "Three times the area, at equal width",
    "lines": "Parallel lines",
    "logistic": "Logistic",
    "low": "Low",
    "low_contrast": "Low contrast",
    "many_points": "Box and 40 points",
    "margin": "Margin",
    "mask_gain": "Change of mask",
    "mask_grid": "Mask grid",
    "mask_share": "The mask's share of the paper's gain",
    "max_distance": "Max distance",
    "mean_absolute_difference": "Mean absolute difference",
    "mean_difference": "Mean difference",
    "median_margin": "Median margin",
    "mesh": "Mesh",
    "method": "Method",
    "metric": "Metric",
    "miou": "Mean IoU",
    "miou_box": "Box",
    "miou_change": "Mean IoU",
    "miou_clicks": "Clicks",
    "miou_gap": "Gap in IoU",
    "miou_oracle": "Oracle",
    "mixed": "Mixed",
    "model": "Model",
    "n_estimators": "Trees",
    "narrowing": "A third as wide, at equal length",
    "plain_unet": "Plain U-Net",
    "no_sam": "The head without SAM",
    "none": "None",
    "objects": "Objects",
    "off_centre": "From the centre",
    "on_object_share": "Share on the object",
    "one_point_miou": "Mean IoU with one of each",
    "onset_exponent": "Exponent",
    "onset_gap": "Onset",
    "oracle": "Oracle",
    "ordinary": "Ordinary",
    "original": "Original",
    "other": "Other",
    "oversegmented_share": "Share over-segmented",
    "p_value": "p",
    "painted": "Box, on the shape painted plainly",
    "pairs_alike": "Of those, in the suite's order",
    "pairs_apart": "Pairs of models that differ",
    "pattern": "Pattern",
    "pearson_r": "r",
    "peoples_average": "People's average",
    "plain_strategies": "Random, K-medoids and Shi-Tomasi",
    "plittersdorf": "Plittersdorf",
    "points": "Points",
    "polyp": "Polyp",
    "precision": "Precision",
    "probe_block": "Probe on a middle block",
    "probe_embedding": "Probe on the embedding",
    "probe_pixels": "Probe on raw patches",
    "probe_random": "Probe on a random encoder",
    "prompt": "Prompt",
    "prompt_tokens": "Learned prompt tokens",
    "random": "Random",
    "random_forest": "Random forest",
    "random_point": "A random point",
    "rank": "Rank",
    "recall": "Recall",
    "remedy": "Method chosen",
    "rho_given_area": "ρ given area",
    "rho_given_area_and_box": "ρ given area and the filled box",
    "rho_with_cpr": "ρ with CPR",
    "rho_with_cpr_in_fives": "ρ with CPR",
    "rho_with_dogd": "ρ with DoGD",
    "rho_with_dogd_in_fives": "ρ with DoGD",
    "rho_within_sets": "ρ",
    "ridge_filter": "Ridge filter",
    "saliency": "Saliency",
    "sam2_base_plus": "SAM 2.1 base plus",
    "sam2_large": "SAM 2.1 large",
    "sam2_small": "SAM 2.1 small",
    "sam2_tiny": "SAM 2.1 tiny",
    "searched": "Searched",
    "searched_on_others": "Searched on the other images",
    "seconds": "Seconds per image",
    "seismic_twice": "Seismic twice",
    "selection": "Mask",
    "separability": "Separability",
    "separability_cv": "Cross-validated separability",
    "separability_samples": "Samples",
    "shi_tomasi": "Shi-Tomasi",
    "single": "Single",
    "skin": "Skin",
    "small": "Small",
    "smallest": "Smallest",
    "spearman_rho": "ρ",
    "spearman_rho_cv": "ρ",
    "spearman_rho_given_area": "ρ given area",
    "spearman_rho_ungrouped": "ρ",
    "speck_share": "Share of specks",
    "specks": "Specks",
    "stage": "Stage",
    "start_exclusion": "Start exclusion",
    "start_inclusion": "Start inclusion",
    "start_miou": "Mean IoU at start",
    "statistic": "Statistic",
    "stop_sign": "Stop sign",
    "strategy": "Strategy",
    "swapped_axes": "Swapped axes",
    "synthetic": "Synthetic",
    "texture": "Texture",
    "thinning": "A third as wide, at equal area",
    "tie": "Tie",
    "total_gain": "Both",
    "training_gain": "Training",
    "tree": "Tree",
    "tree_for_winding": "Tree for winding line",
    "tree_like": "Tree-like",
    "tree_like_share": "Share that are tree-like",
    "true": "Yes",
    "tuned": "Tuned",
    "tuned_decoder": "Tuned decoder",
    "tuned_less_no_sam": "Gain over the model without SAM",
    "tuned_less_plain_unet": "Gain over the plain U-Net",
    "tuned_less_untuned": "Gain over untuned",
    "unet": "U-Net",
    "untrained_miou": "Mean IoU",
    "untuned": "Untuned",
    "vit_b": "ViT-B",
    "vit_h": "ViT-H",
    "vit_l": "ViT-L",
    "width": "Width",
    "winding": "Winding line",
    "without_saliency": "All but saliency",
    "without_specks": "Without specks",
    "wrong_per_contour": "Wrong pixels per contour pixel",
    "wrong_side_share": "Share on the wrong side",
}
# The data sets and networks of the shipped configs whose names don't follow from their keys.
_PROPER_NAMES = {
    "busi": "BUSI",
    "coco": "COCO",
    "coco_classes": "COCO classes",
    "cod10k": "COD10K",
    "davis": "DAVIS",
    "davis345": "DAVIS-345",
    "dinov2": "DINOv2",
    "dis5k": "DIS5K",
    "dis_train": "DIS training split",
    "drive": "DRIVE",
    "kvasir": "Kvasir-SEG",
    "massachusetts": "Massachusetts Roads",
    "massachusetts_80": "Massachusetts Roads",
    "pointed": "What's the Point",
    "resnet18": "ResNet-18",
    "stable_diffusion": "Stable Diffusion",
    "styled": "Styled objects",
    "vgg19": "VGG19",
    "voc": "VOC2012",
    "voc_photos": "VOC2012 photos",
}
_names: ContextVar[Mapping[str, str] | None] = ContextVar("names", default=None)


@dataclass(frozen=True)
class Panel:
    """A grid that shows some of a table's statistics, in the table's layout or in its own.

    Each cell may add one `attached` statistic, such as a standard deviation. Cells must have the
    keys in `where`, and none in `without`. `best` puts the highest number of each row or column in
    bold. A panel's files take its `name`, or else that of its first statistic.
    """

    title: str
    statistics: Sequence[str]
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    attached: Sequence[str] = ()
    where: Mapping[str, str] = field(default_factory=dict)
    without: Mapping[str, str] = field(default_factory=dict)
    best: Literal["", "row", "column"] = ""
    name: str = ""


@dataclass(frozen=True)
class Layout:
    """A table's caption, and the key columns whose values make its `rows` and `columns`.

    The first panel is the table proper. With a panel's title, the caption should be a sentence or
    two. Anything more goes in the `note`, which is printed below the table.
    """

    caption: str
    rows: Sequence[str]
    columns: Sequence[str]
    panels: Sequence[Panel] = ()
    decimals: int = 2
    note: str = ""


@contextmanager
def using_names(names: Mapping[str, str]) -> Iterator[None]:
    """Label keys as a paper would: by a config's `names`, and never with an underscore."""
    token = _names.set(names)
    try:
        yield
    finally:
        _names.reset(token)


def label(key: str) -> str:
    """Return the heading for a key. Outside of `using_names`, an unlisted key stays as it is."""
    words = key.replace("ishape_", "iShape ").replace("random_best_of_", "Random, best of ")
    if (names := _names.get()) is None:
        return _LABELS.get(key, words)
    if known := names.get(key) or _LABELS.get(key) or _PROPER_NAMES.get(key):
        return known
    if " minus " in key:
        return " minus ".join(map(label, key.split(" minus ")))
    words = words.replace("_", " ")
    return words[0].upper() + words[1:] if re.match(r"[a-z]{2}", words) else words


def listed(keys: Iterable[str]) -> str:
    """Join the labels of some keys, as in "A, B and C"."""
    *others, last = list(dict.fromkeys(map(label, keys))) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def stand_in_names(labels: Iterable[str]) -> list[str]:
    """List some rows' stand-ins, with the proper name for each data set or network in them."""
    keys = r"^[a-z]\w*(?= \(|$)|(?<= from )[a-z]\w*(?= \(|$)"
    parts = filter(None, merge_stand_ins(labels).split("; "))
    return list(dict.fromkeys(re.sub(keys, lambda key: label(key[0]), part) for part in parts))


def stand_ins_note(labels: Iterable[str]) -> str:
    """Return the sentence that lists some rows' stand-ins, or "" if they have none."""
    names = stand_in_names(labels)
    return f"Stand-ins, not the paper's: {'; '.join(names)}." if names else ""


def number(value: float, style: str = "z.2f") -> str:
    """Format a number with a true minus sign, or as "n/a"."""
    return "n/a" if math.isnan(value) else format(value, style).replace("-", "−")


def with_interval(estimate: "Estimate", style: str = "z.2f") -> str:
    """Format an estimate for a sentence, with its 95% interval if it has one."""
    low, high = number(estimate.ci_low, style), number(estimate.ci_high, style)
    interval = "" if math.isnan(estimate.ci_low) else f" (95% interval {low} to {high})"
    return number(estimate.value, style) + interval
