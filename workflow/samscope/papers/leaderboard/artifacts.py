"""The leaderboard's tables and figure. The rules in leaderboard.smk name what computes them."""

from samscope.papers.artifacts import Artifact, Chart, Table
from samscope.papers.leaderboard.inputs import CLICK_COUNT, Entries
from samscope.render.labels import Layout, Panel

LEADERBOARD: dict[str, Artifact] = {
    "leaderboard": Chart(
        "Each model's IoU, rank and time on a fixed suite of generated images.",
        Entries(),
        Layout(
            "Models on the generated suite.",
            ["model"],
            ["dataset"],
            [
                Panel(f"Mean IoU with a box and with {CLICK_COUNT} simulated clicks.", ["miou"]),
            ],
            decimals=3,
        ),
    ),
    "leaderboard_real": Table(
        "The same models on real images, and whether the suite ranks them alike.",
        Entries(real=True),
        Layout(
            "Models on real images.",
            ["model"],
            ["dataset"],
            [Panel("Mean IoU.", ["miou"])],
            decimals=3,
        ),
    ),
}
