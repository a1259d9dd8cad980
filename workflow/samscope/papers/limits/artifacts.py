"""The Limits paper's tables and figures: their data, layouts and claims.

The rules in workflow/rules/limits.smk name the functions that compute them.
"""

from typing import Any

from samscope.core.lazy import Lazy
from samscope.measures.registry import (
    FAILURE_IOU,
    TREE_LIKE_CPR,
)
from samscope.papers.artifacts import Artifact, Chart, Gallery, Plot, Table
from samscope.papers.limits.inputs import BesideBaselines, FineTuned, Gaps, Rescored, Roles, Stages
from samscope.render.labels import Layout, Panel


def _here(address: str, **arguments: Any) -> Lazy:
    return Lazy(f"samscope.papers.limits.{address}", **arguments)


_RANKED = "Rank correlation (Kendall's τ and Spearman's ρ)"
_BY_RADIUS = "CPR at each radius R"
_BY_WINDOWS = "DoGD at each pair of window sizes a and b"
_RANKS = ["kendall_tau", "spearman_rho"]
_GIVEN_AREA = Panel("Object by object, with area held constant.", ["spearman_rho_given_area"])
_OF_SYNTHETIC = [Panel("", _RANKS), _GIVEN_AREA]
_OF_REAL = [
    Panel("Objects are averaged in groups of five.", _RANKS),
    Panel("Object by object.", [f"{name}_ungrouped" for name in _RANKS]),
    _GIVEN_AREA,
]
_SYNTHETIC = Roles("synthetic")
_DETAILED = Roles("detailed")
_INSTANCES = Roles("instances")
_REAL = Roles("detailed instances")
_LOW_CONTRAST = Roles("instances low_contrast", also="textures")
_ALL_SHAPES = Roles("synthetic detailed instances", models="none")
_STYLING = Roles("styled", models="none", also="object_sets composites")
# Captions name the roles, since the demo's objects in them aren't real.
_OBJECTS = {
    _SYNTHETIC: "synthetic objects",
    _DETAILED: "detailed objects",
    _INSTANCES: "irregular instances",
    _REAL: "detailed objects and irregular instances",
    _LOW_CONTRAST: "irregular instances and low-contrast objects",
}
_BESIDE_CONTROLS = {
    "spearman_rho": "Spearman's ρ, in groups of five except on synthetic objects",
    "kendall_tau": "Kendall's τ, in groups of five except on synthetic objects",
    "spearman_rho_ungrouped": "Spearman's ρ, object by object",
}


def _ranked(
    about: str, needs: Roles, metric: str, rows: str, columns: str, claims: Lazy | None = None
) -> Table:
    caption = f"{_RANKED} between SAM's IoU and {metric}, on {_OBJECTS[needs]}."
    panels = _OF_SYNTHETIC if needs == _SYNTHETIC else _OF_REAL
    layout = Layout(caption, rows.split(), [*columns.split(), "statistic"], panels)
    return Table(about, needs, layout, claims=claims)


LIMITS: dict[str, Artifact] = {
    "table1": _ranked(
        "Rank correlations of IoU with CPR and DoGD, on synthetic objects.",
        _SYNTHETIC,
        "tree-likeness (CPR and DoGD)",
        "model",
        "metric",
        _here("claims:mean_correlations", name="table1"),
    ),
    "table2": _ranked(
        "Rank correlations of IoU with CPR and DoGD, on objects in photos.",
        _REAL,
        "tree-likeness (CPR and DoGD)",
        "metric model",
        "dataset",
        _here("claims:mean_correlations", name="table2"),
    ),
    "table3": Table(
        "Rank correlations of IoU with textural separability.",
        _LOW_CONTRAST,
        Layout(
            f"{_RANKED} between SAM's IoU and textural separability, on {_OBJECTS[_LOW_CONTRAST]}.",
            ["model"],
            ["dataset", "statistic"],
            [
                *_OF_REAL,
                Panel(
                    "In groups of five, with cross-validated separability.",
                    [f"{name}_cv" for name in _RANKS],
                ),
                Panel(
                    "Mean separability of both kinds, and the mean number of pixels sampled.",
                    ["separability", "separability_cv", "separability_samples"],
                ),
            ],
        ),
        claims=_here("claims:mean_correlations", name="table3"),
    ),
    "table4": _ranked("Table 1 for each radius of CPR.", _SYNTHETIC, _BY_RADIUS, "R", "model"),
    "table5": _ranked(
        "Table 1 for each pair of DoGD's windows.", _SYNTHETIC, _BY_WINDOWS, "a b", "model"
    ),
    "table6": _ranked(
        "Table 2's detailed objects, for each radius of CPR.",
        _DETAILED,
        _BY_RADIUS,
        "R",
        "dataset model",
    ),
    "table7": _ranked(
        "Table 2's instances, for each radius of CPR.", _INSTANCES, _BY_RADIUS, "R model", "dataset"
    ),
    "table8": _ranked(
        "Table 2's detailed objects, for each pair of DoGD's windows.",
        _DETAILED,
        _BY_WINDOWS,
        "a b",
        "dataset model",
        _here("claims:other_windows", name="table8"),
    ),
    "table9": _ranked(
        "Table 2's instances, for each pair of DoGD's windows.",
        _INSTANCES,
        _BY_WINDOWS,
        "a b model",
        "dataset",
        _here("claims:other_windows", name="table9"),
    ),
    "table10": _ranked(
        "Table 3 for each classifier.",
        _LOW_CONTRAST,
        "textural separability by each classifier",
        "classifier C n_estimators model",
        "dataset",
        _here("claims:forests"),
    ),
    "table11": Table(
        "How far CPR and DoGD agree with each other.",
        _ALL_SHAPES,
        Layout(
            "Correlation (Pearson's r, Spearman's ρ and Kendall's τ) between the two measures of "
            "tree-likeness, CPR and DoGD.",
            ["statistic"],
            ["dataset"],
        ),
        unmatched=["model"],
        claims=_here("claims:agreement"),
    ),
    "search": Table(
        "The search for the metrics' settings, on a training split.",
        Roles("search", models="first"),
        Layout(
            "Each metric's settings, ranked by the p-value of Kendall's τ with IoU on a training "
            "split, in groups of five. The paper chose R = 5, a = 127 and b = 3.",
            ["metric", "R", "a", "b"],
            ["statistic"],
        ),
    ),
    "retina_roads": Table(
        "Mean IoU for shapes from retinas and from roads.",
        _SYNTHETIC,
        Layout(
            "Mean IoU on synthetic objects, by the source of their shapes. The paper quotes "
            "about 0.05 for retinal vessels and 0.2 for roads from other studies.",
            ["dataset"],
            ["model"],
        ),
        claims=_here("claims:retinas_below_roads"),
    ),
    "oversegmentation": Table(
        "Whether failures add more pixels than they miss.",
        Roles("synthetic detailed instances"),
        Layout(
            f"Failures (IoU under {FAILURE_IOU}) on tree-like objects (CPR of {TREE_LIKE_CPR} or "
            "more) and on others. A mask is over-segmented if it adds more pixels than it misses.",
            ["dataset", "model", "objects"],
            ["statistic"],
        ),
        claims=_here("claims:oversegmentation"),
    ),
    "sensitivity": Table(
        "Table 1 for parts of the synthetic set, and for sets that no claim rests on.",
        Roles("synthetic sensitivity"),
        Layout(
            "How far the correlation of IoU with tree-likeness depends on the objects.",
            ["dataset", "objects", "model"],
            ["statistic"],
            [
                Panel("Spearman's ρ, object by object.", ["rho_with_cpr", "rho_with_dogd"]),
                Panel("In groups of five.", ["rho_with_cpr_in_fives", "rho_with_dogd_in_fives"]),
                Panel(
                    "CPR's span is from its 10th percentile to its 90th. A speck is a shape that "
                    "was magnified from a small component.",
                    ["miou", "cpr_span", "speck_share"],
                ),
            ],
        ),
    ),
    "mask_choice": Table(
        "Mean IoU for the oracle's mask, and for SAM's own choice.",
        Roles("synthetic detailed instances low_contrast", votes=False),
        Layout(
            "Mean IoU by the way one of SAM's masks is chosen. The paper reports the oracle, "
            "which needs the true mask.",
            ["dataset", "model"],
            ["selection"],
            [
                Panel("", ["miou"]),
                Panel("How often the first mask is the smallest of the three.", ["smallest_share"]),
            ],
        ),
    ),
    "controls": Table(
        "Each correlation beside those of masks that no model made.",
        Rescored("synthetic detailed instances low_contrast"),
        Layout(
            "Each metric's correlation with three scores, for SAM and for controls that are made "
            "from the true mask alone.",
            ["dataset", "metric", "model", "control"],
            ["score"],
            [
                Panel(f"{title}{more}.", [f"{statistic}{suffix}"])
                for statistic, title in _BESIDE_CONTROLS.items()
                for suffix, more in (("", ""), ("_difference", ": the model's minus the control's"))
            ],
            note="A better mask has fewer wrong pixels, so that score's signs are reversed.",
        ),
    ),
    "kinds": Table(
        "Mean IoU on objects of each kind, and on each data set.",
        Rescored("detailed instances low_contrast"),
        Layout(
            "The oracle's mask on objects in photos, beside a ground truth that is 3 px too wide.",
            ["dataset", "objects"],
            ["model"],
            [
                Panel("Mean IoU.", ["miou"]),
                Panel("Each model's IoU minus the first's.", ["miou_change"]),
                Panel("A kind's IoU minus that of its data set's ordinary objects.", ["miou_gap"]),
                Panel("Mean F-score of the contours, within 3 px.", ["contour_f"]),
                Panel(f"The share with an IoU under {FAILURE_IOU}.", ["failure_share"]),
            ],
        ),
    ),
    "baselines": Table(
        "Your models' mean IoU, and its paired difference from each baseline's.",
        BesideBaselines("synthetic detailed instances low_contrast"),
        Layout(
            "New models beside the baselines, on the same objects and prompts.",
            ["dataset"],
            ["model"],
            [
                Panel(
                    "Paired difference in mean IoU.",
                    ["miou_difference"],
                    rows=["model", "dataset"],
                    columns=["baseline"],
                ),
                Panel("Mean IoU.", ["miou"]),
            ],
            decimals=3,
        ),
    ),
    "held_out": Table(
        "Whether the metrics predict IoU on held-out data, beyond area and the filled box.",
        Rescored("held_out"),
        Layout(
            "Spearman's ρ between IoU and each metric, object by object and within data sets. The "
            "filled box is a mask that needs no model.",
            ["model", "metric"],
            ["statistic"],
        ),
        claims=_here("claims:held_out"),
    ),
    "branching": Chart(
        "Bars, winding lines and trees of equal width and area.",
        Rescored("branching"),
        Layout(
            "Generated shapes in which width, area and branching vary one at a time.",
            ["model", "length", "width"],
            ["shape"],
            [
                Panel(
                    "The paired effect of each change.",
                    ["miou_change", "contour_f_change"],
                    rows=["model", "effect"],
                    columns=["statistic"],
                ),
                Panel("Mean IoU.", ["miou"]),
                Panel("Mean F-score of the contours, within 3 px.", ["contour_f"]),
            ],
        ),
    ),
    "stages": Chart(
        "Whether SAM's grid, encoder, decoder or prompt loses the mask.",
        Stages("stages"),
        Layout(
            "Where SAM loses IoU between the photo and the mask, on held-out images.",
            ["model", "condition"],
            ["dataset"],
            [
                Panel(
                    "A stage's loss is the IoU that is gained by improving or bypassing it.",
                    ["loss"],
                    rows=["model", "stage"],
                ),
                Panel("Mean IoU.", ["miou"]),
                Panel("Mean precision.", ["precision"]),
                Panel("Mean recall.", ["recall"]),
            ],
            note="A better way to read the embedding would move loss from the encoder to the "
            "decoder.",
        ),
    ),
    "density": Chart(
        "How narrow a gap SAM fills, and whether magnifying a crop helps.",
        Gaps("lattices magnified"),
        Layout(
            "Dense objects, prompted with a box.",
            ["model", "selection", "pattern", "contrast", "width"],
            ["gap"],
            [
                Panel(
                    "The onset is the gap, in pixels, that SAM half fills between lines of middle "
                    "width. Its exponent is 0 if it is the same at every width, and 1 if it grows "
                    "in proportion.",
                    ["onset_gap", "onset_exponent"],
                    rows=["model", "selection", "pattern", "contrast"],
                    columns=["statistic"],
                ),
                Panel(
                    "A part of an object, in its photo and in a magnified crop.",
                    ["crop_miou", "crop_miou_change"],
                    rows=["dataset", "model", "selection"],
                    columns=["statistic", "zoom"],
                ),
                Panel("Mean IoU of lattices, by their gap in pixels.", ["miou"]),
                Panel("The share of their gaps that is filled.", ["filled_share"]),
            ],
        ),
    ),
    "remedies": Table(
        "IoU before and after tuning on a few images, beside baselines with no SAM.",
        FineTuned("remedies", models="first"),
        Layout(
            "Mean IoU on the half of each data set that fine-tuning never saw.",
            ["dataset", "prompt", "labelled", "remedy"],
            ["statistic"],
            [
                Panel("", ["untuned", "tuned", "plain_unet", "no_sam", "ridge_filter"]),
                Panel(
                    "Paired differences.",
                    ["tuned_less_untuned", "tuned_less_plain_unet", "tuned_less_no_sam"],
                ),
            ],
            note="With no prompt, tuning trains a U-Net, with or without a head on SAM's features. "
            "The ridge filter is Sato's, with its scale, sign and threshold fitted on the labelled "
            "images.",
        ),
    ),
    "figure1": Gallery(
        "Failures on tree-like objects, and on objects that are hard to tell apart.",
        Roles("detailed instances", models="first", also="object_sets textures", every=True),
    ),
    "figure2": Gallery(
        "The photos and masks that the synthetic shapes come from.",
        Roles("sources", models="none", also="object_sets"),
    ),
    "figure3": Gallery(
        "Synthetic objects and SAM's masks, in order of tree-likeness.",
        Roles("synthetic", models="first", also="object_sets"),
    ),
    "figure4": Plot(
        "SAM's IoU against tree-likeness (CPR and DoGD), on synthetic objects.",
        _SYNTHETIC,
    ),
    "figure5": Plot(
        "SAM's IoU against tree-likeness (CPR and DoGD), on objects in photos.",
        _REAL,
    ),
    "figure6": Gallery(
        "One object through every stage of the texture experiment.",
        _STYLING,
    ),
    "figure7": Gallery(
        "One object at every intensity of style transfer.",
        _STYLING,
    ),
    "figure8": Plot(
        "Separability and IoU against the intensity of style transfer.",
        Roles("styled", also="textures transfers"),
        claims=_here("claims:style_claims"),
    ),
    "figure9": Gallery(
        "Objects in order of textural separability.",
        Roles("low_contrast instances", models="none", also="object_sets textures"),
    ),
    "figure10": Plot(
        "SAM's IoU against textural separability, on objects in photos.",
        _LOW_CONTRAST,
    ),
    "figure11": Gallery(
        "More objects through the stages of the texture experiment.",
        _STYLING,
    ),
    "figure12": Gallery(
        "Synthetic objects under each pair of textures.",
        Roles("synthetic", models="none", also="object_sets"),
    ),
    "figure13": Plot(
        "The two measures of tree-likeness, DoGD and CPR, against each other.",
        _ALL_SHAPES,
    ),
}
