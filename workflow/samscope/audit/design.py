"""What an audit tries, and the thresholds that its report speaks in."""

from samscope.prompting.design import FEEDBACK, STRATEGIES

PROMPTS = ("box", "box_points", FEEDBACK, *STRATEGIES)
# Saliency needs a download of its own, and that is only a stand-in.
DEFAULT_PROMPTS = tuple(name for name in PROMPTS if name != "saliency")
DATASET = "images"
OUTPUTS = ("objects.csv", "scores.csv", "skipped.csv", "report.html")

# A user has no oracle, so the report and the clicker go by the mask that SAM rates highest.
SELECTION = "confident"
MOST_CLICKS = 20
CLICK_GOALS = {"clicks_85": 0.85, "clicks_90": 0.9}
