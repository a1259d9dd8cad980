"""The terms that the report explains under each table and figure that uses them."""

import re

# Each term's pattern, and its meaning. A pattern must match whole words, in any case.
_TERMS = {
    "IoU": ("IoU", "a mask's overlap with the ground truth, from 0 (none) to 1 (exact)."),
    "CPR": (
        "CPR",
        "contour pixel rate, the share of an object's pixels that lie within R pixels of its "
        "edge. Higher means thinner, or more tree-like.",
    ),
    "DoGD": (
        "DoGD",
        "difference of Gini impurity deviation, which compares how unevenly a mask fills large "
        "windows (a) and small ones (b). Lower means more tree-like.",
    ),
    "Separability": (
        "separab(le|ility)",
        "how accurately a small classifier tells an object's texture from that of its "
        "surroundings, from 0.5 (chance) to 1.",
    ),
    "τ and ρ": (
        "τ|ρ",
        "rank correlations, from −1 to 1. A negative one means that one quantity falls as the "
        "other rises.",
    ),
    "Groups of five": (
        "groups of five|five objects",
        "as in the paper, objects are sorted by the metric and averaged in fives. That gives "
        "stronger correlations than single objects do.",
    ),
    "Synthetic objects": (
        "synthetic",
        "shapes of vessels and roads, painted in one texture on a background of another.",
    ),
    "DIS, iShape and Plittersdorf": (
        "DIS|iShape|Plittersdorf",
        "the paper's data sets, of finely detailed objects, irregularly shaped instances, and wild "
        "animals.",
    ),
    "Detailed objects": ("detailed objects", "the paper's DIS, or data sets in its place."),
    "Irregular instances": (
        "irregular instances",
        "the paper's iShape, or data sets in its place.",
    ),
    "Low-contrast objects": (
        "low-contrast objects",
        "the paper's Plittersdorf, or data sets in its place.",
    ),
    "C and Trees": (
        "random forest",
        "the logistic classifier's inverse regularisation, and the size of the random forest.",
    ),
    "Style transfer": (
        "style transfer|texture experiment",
        "repainting a photo in one texture, so that its object stands out less. A controlled "
        "image keeps the object's shape, and an altered one warps it. A mixed one keeps the "
        "shape, but takes the warped object's pixels.",
    ),
    "Inclusion and exclusion points": (
        "(in|ex)clusion",
        "clicks on the object, and clicks on its background.",
    ),
    "Strategies": (
        "strateg(y|ies)|Shi-Tomasi",
        "ways to place points without a person. They pick pixels at random, on salient parts, at "
        "the centres of clusters (K-medoids), by local entropy, far from a first point (max "
        "distance), or on corners (Shi-Tomasi).",
    ),
    "Simulated clicker": (
        "clicker|feedback|simulated clicks",
        "a program that sees SAM's mask and clicks on its largest error. It is labelled "
        "Feedback, and it is no person.",
    ),
    "Quirks": (
        "quirks?",
        "ways in which the authors' code departs from their paper, such as swapping x and y.",
    ),
    "Offset": ("offset", "how much easier our images are than the paper's, in mean IoU."),
    "Detail head": ("detail head", "a small network that reads the photo and SAM's features."),
    "SAM's masks": (
        "oracle|most confident|single mask|first mask|three masks",
        "SAM offers three masks for a prompt, and a separate single mask. The most confident has "
        "SAM's own highest score, and the oracle's is the closest to the ground truth.",
    ),
    "R²": ("R²", "the share of IoU's variance that a fit explains. Below 0, the mean does better."),
    "Contour F": (
        "contour F|F-score",
        "how well a mask's outline matches the true one, from 0 to 1.",
    ),
    "Convex hull, filled box and grown truth": (
        "convex hull|filled box|truth grown",
        "masks that are made from the ground truth with no model. They show how much of an "
        "effect is due to the score itself.",
    ),
    "Rank": (
        "range of ranks",
        "two models are tied unless the 95% interval of their paired difference excludes zero. A "
        "model's range covers its own place and those of the models that it is tied with.",
    ),
    "Probe": ("probe", "a small classifier that reads a mask from a network's features."),
}


def terms_in(text: str) -> dict[str, str]:
    """Return the meaning of each term that the text uses."""
    return {
        term: meaning
        for term, (pattern, meaning) in _TERMS.items()
        if re.search(rf"(?<!\w)({pattern})(?!\w)", text, re.IGNORECASE)
    }
