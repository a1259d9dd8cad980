"""What an audit tries, and the thresholds that its report speaks in."""

from samscope.prompting.design import FEEDBACK, STRATEGIES

PROMPTS = ("box", "box_points", FEEDBACK, *STRATEGIES)
# Saliency needs a download of its own, and that is only a stand-in.
DEFAULT_PROMPTS = tuple(name for name in PROMPTS if name != "saliency")
DATASET = "images"

MOST_CLICKS = 20
CLICK_GOALS = {"clicks_85": 0.85, "clicks_90": 0.9}


def selection_for(points: int) -> str:
    """The mask that a user with no oracle takes.

    SAM's three masks are for prompts that may be ambiguous. It was trained to answer several
    points with its single mask.
    """
    return "confident" if points < 2 else "single"
