"""The report's names for prompts, masks and measures, in words that need no glossary."""

from samscope.audit.recommendation import Setting
from samscope.methods.registry import CLICKS, FEEDBACK
from samscope.render.labels import label

# How a sentence names each prompt, and what it is.
_PROMPTS = {
    "box": ("a box", "The tightest box around the object."),
    "box_points": ("a box and points", "That box, with random points on and off the object."),
    FEEDBACK: (
        "simulated clicks on its errors",
        "A simulated user clicks the middle of the largest error, again and again.",
    ),
    CLICKS: (
        "simulated clicks that refine its mask",
        "A simulated user clicks the largest error, and SAM gets its last mask back each time.",
    ),
    "random": ("random points", "Points drawn at random, on and off the object."),
    "saliency": ("points that catch the eye", "Points where a network finds the photo striking."),
    "kmedoids": ("evenly spread points", "Points spread evenly, on and off the object."),
    "entropy": ("points of varied texture", "Points whose textures differ most from the first's."),
    "max_distance": ("points far apart", "Points as far as can be from the first."),
    "shi_tomasi": ("points at corners", "Points at the photo's strongest corners."),
}
MASKS = {
    "confident": "the mask that it rates highest",
    "first": "the first of its three masks",
    "single": "its single-answer mask",
}
KINDS = {
    "tree_like": "tree-like (thin or branched)",
    "low_contrast": "low in contrast (textured like their surroundings)",
    "small": "small (under 32 px squared, with the image 1024 px across)",
}
MEASURES = {
    "cpr": "CPR",
    "dogd": "DoGD",
    "separability": "Separability",
    "size": "Size",
}


def prompt_in_words(prompt: str) -> str:
    return _PROMPTS.get(prompt, (f"{prompt} points",))[0]


def prompt_explained(prompt: str) -> str:
    return _PROMPTS.get(prompt, ("", "Points placed by a strategy of that name."))[1]


def in_words(setting: Setting) -> str:
    model, prompt, mask = setting
    return f"{label(model)} with {prompt_in_words(prompt)}, taking {MASKS[mask]}"
