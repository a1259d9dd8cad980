"""The leaderboard's tables and figure. The rules in leaderboard.smk name what computes them."""

from samscope.papers.artifacts import Artifact, Chart, Table
from samscope.papers.leaderboard.inputs import CLICK_COUNT, Entries
from samscope.render.labels import Layout, Panel

_PROMPTS = f"Each object is prompted twice: with its box, and with {CLICK_COUNT} simulated clicks."
_OVERALL = {"dataset": "average"}

LEADERBOARD: dict[str, Artifact] = {
    "leaderboard": Chart(
        "The leaderboard: how each model scores on a fixed suite of generated images.",
        Entries(),
        Layout(
            "Models on our suite of generated images.",
            ["model"],
            ["dataset"],
            [
                Panel(
                    "A range of ranks marks a tie.",
                    ["rank", "miou", "miou_box", "miou_clicks", "miou_oracle", "seconds"],
                    columns=["statistic"],
                    where=_OVERALL,
                ),
                Panel("Mean IoU for each kind of object.", ["miou"], name="kinds"),
                Panel("Mean IoU with a box.", ["miou_box"]),
                Panel("Mean IoU with clicks.", ["miou_clicks"]),
                Panel("Mean IoU of the oracle's mask.", ["miou_oracle"]),
                Panel(
                    "Each model's mean IoU minus another's, on the same objects.",
                    ["miou_difference"],
                    rows=["model", "baseline"],
                    where=_OVERALL,
                ),
            ],
            decimals=3,
            note=f"{_PROMPTS} Mean IoU is of the mask that a user gets with no ground truth. "
            "Real images may rank the models differently.",
        ),
    ),
    "leaderboard_real": Table(
        "The leaderboard's models on real images, and whether the suite ranks them alike.",
        Entries(real=True),
        Layout(
            "The leaderboard's models on real images.",
            ["model"],
            ["dataset"],
            [
                Panel("Mean IoU, in the order of the leaderboard.", ["miou"]),
                Panel(
                    "How alike the suite ranks them. Each real set is compared with its own kind "
                    "of generated object, and the average with the whole suite.",
                    ["spearman_rho", "pairs_apart", "pairs_alike"],
                    rows=["dataset"],
                    columns=["statistic"],
                ),
            ],
            decimals=3,
            note=_PROMPTS,
        ),
    ),
}
