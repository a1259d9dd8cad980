"""What an audit tries, and the thresholds that its report speaks in."""

from samscope.methods.registry import CLICKS, METHODS

# Saliency needs a download of its own, and that is only a stand-in. One clicker is enough.
DEFAULT_PROMPTS = tuple(
    name for name, method in METHODS.items() if not method.needs_saliency and name != CLICKS
)
CLICK_GOALS = {"clicks_85": 0.85, "clicks_90": 0.9}
GOOD_IOU, FAIR_IOU = 0.8, 0.6
# A mask under this IoU is one that a user would want to be warned of.
POOR_IOU = 0.7
# From this tolerant F-score up, a mask is right but for its edges.
NEAR_MISS_F = 0.9
