"""The report's plain words for terms, data sets, stand-ins and groups of claims."""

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
    "Specks": (
        "specks?|retinas?",
        "small detached pieces of a mask. Most synthetic shapes that are drawn uniformly from "
        "retinas are specks, which are enlarged into easy blocks. Whole trees are far harder.",
    ),
    "Held-out data sets": ("held-out data sets", "data sets that are set apart for this one test."),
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
    "SAM's grid": ("grid", "the 256 px square on which SAM draws a mask, before enlarging it."),
}
# What the shipped configs' data sets show, by their labels.
DATASETS = {
    "Synthetic": "shapes of vessels and roads, painted in one texture on another.",
    "Synthetic subset": "a few of the synthetic objects, for the slower models.",
    "Synthetic by area": "synthetic objects for which larger shapes are drawn more often.",
    "Retina": "masks of retinal vessels, which give the synthetic objects their shapes.",
    "Massachusetts Roads": "masks of roads, which give the synthetic objects their shapes.",
    "Brodatz": "textures, for painting and for style transfer.",
    "Styled objects": "photos of objects that are repainted by style transfer.",
    "DRIVE": "photos of retinal vessels.",
    "Cracks": "photos of cracks in pavements.",
    "Aerial roads": "aerial photos of roads.",
    "Cables": "photos of cables.",
    "DIS5K": "photos of finely detailed objects.",
    **dict.fromkeys(["VOC2012", "VOC2012 photos", "COCO"], "photos of everyday objects."),
    **dict.fromkeys(["DAVIS", "DAVIS-345"], "frames of videos, each with one object."),
    "COD10K": "photos of camouflaged animals.",
    **dict.fromkeys(["Kvasir-SEG", "Polyp"], "polyps in colonoscopy, from Kvasir-SEG."),
    **dict.fromkeys(["BUSI", "Breast"], "breast tumours in ultrasound, from BUSI."),
    "Skin": "photos of skin lesions.",
    "Nuclei": "cell nuclei under the microscope.",
    **dict.fromkeys(
        ["Baseball bat", "Bird", "Bus", "Cat", "Clock", "Cow", "Dog", "Tie", "Stop sign"],
        "classes of COCO's photos.",
    ),
    "Branching": "generated bars, winding lines and trees, of equal width and area.",
    "Lattices": "generated lines, trees and meshes, with gaps of known size.",
    "Magnified": "enlarged crops of other data sets' images.",
    "What's the Point": "crowd workers' clicks on photos.",
    "Suite": "the leaderboard's generated images.",
}
# The patterns of stand-ins' labels, and the sentence for each.
_STAND_INS = {
    r"(\d+) evaluations for the cited tutorial's (\d+)": r"Style transfer takes \1 "
    r"evaluations, where the tutorial that the paper cites takes \2.",
    r"(\d+) px for the paper's (\d+)": r"Styled images have \1 px, where the paper's have \2.",
    r"(\d+) objects for the paper's (\d+)": r"We style \1 objects, where the paper styles \2.",
    "biharmonic fill": "A smooth blur fills the hole behind a warped object, where the paper uses "
    "Stable Diffusion.",
    r"style features from (.*)": r"Style transfer uses \1.",
    r"(\d+) epochs at most for the paper's (\d+)": r"We fine-tune for at most \1 epochs, where the "
    r"paper has \2.",
    "a ridge penalty, for want of prompts": "The regressions have a ridge penalty, since we have "
    "too few prompts.",
    "components counted as objects": "Each separate piece of a mask counts as an object.",
    "other images of the same kind": "The images are of the paper's kinds, but aren't its own.",
    r"saliency from (.*)": r"The saliency strategy uses \1, in the place of the paper's network.",
    "simulated clicks": "A program clicks in the place of the paper's people.",
    r"(.*) \(weights from (.*)\)": r"\1 isn't one of the paper's networks. Its weights are \2.",
}
# What a group of claims says, by a pattern in each claim's key. The first match counts.
_TOPICS = {
    "windows?$|forests": "Shape and texture predict IoU with other settings of their measures too",
    "^(synthetic|real|held_out)_(cpr|dogd)": "SAM does worse on tree-like objects",
    "^(real|held_out)_separability": "SAM does worse where an object's texture is like its "
    "background's",
    "^style_.*_change": "Repainting a photo in one texture makes its object harder to segment",
    "^style_": "Warping a repainted object makes it easier to segment",
    "^automated_vs": "People's points beat the automated ones",
    "^clicks_": "People's points on the object matter more than those on the background",
    "^finetuning": "Fine-tuning helps the automated strategies",
    "^finetuned_": "After fine-tuning, the K-medoids strategy beats the others and people",
    "r_squared": "Simple features predict the IoU of people's and strategies' prompts",
    "cpr_dogd": "The paper's two measures of tree-likeness agree",
    "retinas": "Shapes of vessels are harder than shapes of roads",
    "oversegmentation": "On tree-like objects, SAM errs by covering too much",
    "": "Other claims",
}


def explain_stand_in(label: str) -> str:
    """Return a sentence for a stand-in's label, or else the label as one."""
    for pattern, sentence in _STAND_INS.items():
        if match := re.fullmatch(pattern, label):
            return match.expand(sentence)
    return f"{label}."


def topic_of(claim: str) -> str:
    """Return the plain statement that a claim of the scorecard tests."""
    return next(topic for pattern, topic in _TOPICS.items() if re.search(pattern, claim))


def terms_in(text: str) -> dict[str, str]:
    """Return the meaning of each term that the text uses."""
    return {
        term: meaning
        for term, (pattern, meaning) in _TERMS.items()
        if re.search(rf"(?<!\w)({pattern})(?!\w)", text, re.IGNORECASE)
    }
