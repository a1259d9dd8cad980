"""The Prompting paper's tables and figures: their data, layouts and claims.

The rules in workflow/rules/prompting.smk name the functions that compute them.
"""

from collections.abc import Sequence
from typing import Any

from samscope.core.lazy import Lazy
from samscope.papers.artifacts import Artifact, Chart, Gallery, Plot, Table
from samscope.papers.prompting.inputs import BesidePublished, EqualBudgets, ExtraDataset, Inputs
from samscope.render.labels import Layout, Panel


def _here(address: str, **arguments: Any) -> Lazy:
    return Lazy(f"samscope.papers.prompting.{address}", **arguments)


def _by_strategy(
    caption: str, *panels: Panel, rows: Sequence[str] = ("dataset",), note: str = ""
) -> Layout:
    return Layout(caption, rows, ["strategy"], panels, decimals=3, note=note)


_MASK = (
    "The first of SAM's three masks is scored. That is nearly always the smallest for ViT-H, and "
    "the largest for ViT-B."
)
_MEANS = Panel("Mean IoU.", ["miou"])
_TUNED = {"finetuned": "true"}
_WITH_CHANGE = "Mean IoU, and its change from Table I in percent."
_SWAPPED = (
    Panel(_WITH_CHANGE, ["miou"], attached=["iou_std", "pct_change_vs_table1"]),
    Panel("Change from Table I, in percent.", ["pct_change_vs_table1"]),
    Panel(
        "Mean IoU before the swap, with as many points as the clicks.", ["miou_unswapped_matched"]
    ),
    Panel("Mean IoU after the swap, at those matched counts.", ["miou_matched"]),
    Panel("Change at matched counts, in percent.", ["pct_change_matched"]),
)

PROMPTING: dict[str, Artifact] = {
    "table1": Table(
        "Mean IoU for clicks and for each automated strategy.",
        Inputs("trials"),
        _by_strategy(
            "Clicks against six automated strategies, each of which places all of its own points.",
            Panel("Mean IoU ± standard deviation.", ["miou"], attached=["iou_std"], best="row"),
            Panel("Mean IoU, with intervals.", ["miou"], name="miou_intervals"),
            Panel("Change from the clicks, in percent.", ["pct_change_vs_clicks"]),
            note=f"The numbers of points were searched on these same images. {_MASK}",
        ),
        claims=_here("claims:mean_changes", name="table1"),
    ),
    "table2": Table(
        "Each strategy's inclusion points, with the clicks' exclusion points.",
        Inputs("trials"),
        _by_strategy(
            "Each strategy's inclusion points, with the first column's exclusion points.",
            *_SWAPPED,
            note=_MASK,
        ),
        claims=_here("claims:mean_changes", name="table2"),
    ),
    "table3": Table(
        "Each strategy's exclusion points, with the clicks' inclusion points.",
        Inputs("trials"),
        _by_strategy(
            "Each strategy's exclusion points, with the first column's inclusion points.",
            *_SWAPPED,
            note=_MASK,
        ),
        claims=_here("claims:mean_changes", name="table3"),
    ),
    "table4": Table(
        "Mean IoU after fine-tuning the prompt encoder on each source, and before.",
        Inputs("trials tuned"),
        _by_strategy(
            "SAM with its prompt encoder fine-tuned on each column's prompts.",
            Panel(
                _WITH_CHANGE, ["miou"], attached=["pct_change_vs_table1"], where=_TUNED, best="row"
            ),
            Panel(
                "Mean IoU before fine-tuning, on the same images and mask.",
                ["miou"],
                where={"finetuned": "false"},
                name="miou_untrained",
            ),
            Panel("Change from the untrained model, in percent.", ["pct_change_vs_untrained"]),
            Panel("Change from Table I, in percent.", ["pct_change_vs_table1"]),
            note="This table scores SAM's single mask on held-out images. Table I scores another "
            "mask on all the images, so a change from it isn't due to fine-tuning alone.",
        ),
        claims=_here("claims:finetuning_claims"),
    ),
    "agreement": Chart(
        "Table I's cells against the paper's, and how many agree within sampling error.",
        BesidePublished("trials searches"),
        Layout(
            "The strategies' cells of Table I against the paper's, for each way to choose the "
            "counts of points.",
            ["counts", "dataset"],
            ["strategy"],
            [
                Panel(
                    "Our cells minus the paper's. A cell agrees if it is within its margin.",
                    [
                        *("mean_difference", "mean_absolute_difference", "pearson_r"),
                        *("agreeing_share", "constant_share", "median_margin"),
                    ],
                    rows=["counts", "strategy"],
                    columns=["statistic"],
                ),
                _MEANS,
                Panel("The 95% margin of sampling error.", ["margin"]),
            ],
            decimals=3,
        ),
    ),
    "gap": Table(
        "What closes the gap between the strategies and the paper's people.",
        BesidePublished("trials searches quirks tries"),
        Layout(
            "Ways to prompt, beside the paper's column for people. The five strategies are all "
            "but saliency.",
            ["method"],
            ["dataset"],
            [
                Panel(
                    "The published value is the people's mean IoU.",
                    ["miou", "adjusted_miou", "gap_to_people"],
                    columns=["statistic"],
                    where={"dataset": "average"},
                    name="average",
                ),
                Panel("Mean IoU minus the offset, beside the people's.", ["adjusted_miou"]),
                Panel("That figure minus the people's.", ["gap_to_people"]),
                _MEANS,
                Panel("The offset, which is our cells of Table I minus the paper's.", ["offset"]),
            ],
        ),
    ),
    "gain": Table(
        "Table IV's gain, split into the change of mask and the training.",
        BesidePublished("trials tuned"),
        Layout(
            "The rise in mean IoU from Table I, which scores the first mask, to Table IV, which "
            "scores the single mask after fine-tuning. Each data set counts once.",
            ["strategy"],
            ["statistic"],
            [
                Panel("", ["mask_gain", "training_gain", "total_gain", "mask_share"]),
                Panel("The single mask with no training, beside Table IV.", ["untrained_miou"]),
            ],
            decimals=3,
        ),
    ),
    "mask_choice": Table(
        "Table I and the gap to the clicks, under each of SAM's masks.",
        Inputs("trials"),
        _by_strategy(
            "Table I under each way to choose one of SAM's masks.",
            _MEANS,
            Panel("Change from the clicks, in percent.", ["pct_change_vs_clicks"]),
            rows=("dataset", "selection"),
            note="The clicks and the counts of points are optimised for the mask that is scored, "
            "unless a note says otherwise.",
        ),
    ),
    "budgets": Chart(
        "IoU against the number of points, equal for the clicker and each strategy.",
        EqualBudgets("budgets clicks"),
        Layout(
            "Each column is a number of points. The clicker corrects the mask that is scored, and "
            "a strategy's split into inclusion and exclusion points is chosen on other images.",
            ["dataset", "selection", "strategy"],
            ["points"],
            [
                _MEANS,
                Panel("Mean IoU at the clicker's best step so far.", ["miou_best_step"]),
                Panel("Each strategy's IoU minus the clicker's.", ["miou_change"]),
                Panel("The same, against the best step.", ["miou_change_vs_best_step"]),
                Panel("Mean number of exclusion points.", ["exclusion_points"]),
                Panel("Mean number of points that could be placed.", ["points_placed"]),
            ],
        ),
    ),
    "people": Table(
        "People who saw no mask, against each strategy with as many points.",
        ExtraDataset("people", key="people"),
        Layout(
            "Inclusion points alone. Unlike PointPrompt's, these people saw no mask and no model. "
            "The smallest of the three masks is nearest to the paper's, which is ViT-H's first.",
            ["strategy"],
            ["selection"],
            [
                _MEANS,
                Panel("Each strategy's IoU minus the people's.", ["miou_change"]),
                Panel("Mean IoU where all of a worker's clicks hit the object.", ["miou_on_hits"]),
                Panel("Each strategy's IoU minus the people's, on those.", ["miou_change_on_hits"]),
                Panel("Mean IoU with one click, with equal strategies pooled.", ["miou_one_click"]),
                Panel("Each strategy's IoU minus the people's.", ["miou_change_one_click"]),
                Panel("Mean IoU where that one click hit the object.", ["miou_one_click_on_hits"]),
                Panel("The difference on those.", ["miou_change_one_click_on_hits"]),
                Panel("How far two people's IoUs lie apart, with one click each.", ["ious_apart"]),
                Panel(
                    "Where points lie. Depth is a share of the object's greatest, and distances "
                    "are in its diameters.",
                    ["on_object_share", "depth", "off_centre", "clicks_apart"],
                    columns=["statistic"],
                ),
            ],
        ),
    ),
    "clicks": Table(
        "Simulated clicks to a good mask, beside the counts in the literature.",
        ExtraDataset("refined", key="interactive"),
        Layout(
            "The mean number of simulated clicks that reach an IoU, and the IoU after five.",
            ["dataset", "model"],
            ["statistic"],
            decimals=3,
            note="Each click comes with the mask before it. An object that needs over 20 clicks "
            "counts as 20. The published values are those of Liu and others (SegNext, CVPR 2024).",
        ),
    ),
    "counts": Table(
        "The search for the numbers of points.",
        Inputs("trials searches"),
        Layout(
            "The numbers of points from which the search started, and the best that it found. The "
            "search is scored on the images that it is tuned on.",
            ["dataset", "strategy"],
            ["statistic"],
            decimals=3,
        ),
    ),
    "corrections": Table(
        "How much each quirk of the authors' code moves mean IoU.",
        Inputs("quirks"),
        Layout(
            "Each quirk of the authors' code switched on, at the starting numbers of points.",
            ["dataset", "strategy"],
            ["quirk"],
            [_MEANS, Panel("Change in mean IoU when the quirk is on.", ["miou_change"])],
            decimals=3,
        ),
    ),
    "figure2": Gallery(
        "Each source's points and mask, on one object.",
        Inputs("trials object_sets", shows=""),
    ),
    "figure4": Plot(
        "How well 26 features of the object and the prompt predict IoU.",
        Inputs("features"),
        claims=_here("claims:best_r_squared"),
    ),
    "figure5": Gallery(
        "Two contrasting prompts for one object.",
        Inputs("trials object_sets", shows="salt_dome"),
    ),
}
