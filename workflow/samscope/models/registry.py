"""The families of SAM. A new family is an entry in `FAMILIES` and one in `DECODERS`."""

from collections.abc import Sequence
from dataclasses import dataclass

from samscope.core.lazy import Lazy


@dataclass(frozen=True)
class Family:
    """How to load one family of SAM, and encode images with it.

    `load` makes a network from its weights, and `encoder` takes that network.
    `model_types` are the values that mark the family in a config.json beside the weights.
    A family that `stretches` an image to a square doesn't pad it, as SAM does.
    """

    load: Lazy
    encoder: Lazy
    model_types: Sequence[str]
    stretches: bool = False
    converts_to_openvino: bool = True


FAMILIES = {
    "sam": Family(
        load=Lazy("samscope.models.sam1:load_sam"),
        encoder=Lazy("samscope.models.vit:FastViT"),
        model_types=["sam"],
    ),
    "sam2": Family(
        load=Lazy("samscope.models.sam2_and_hq_sam:load_pretrained", builder="Sam2Model"),
        encoder=Lazy("samscope.models.sam2_and_hq_sam:Sam2ImageEncoder"),
        model_types=["sam2", "sam2_video"],
        stretches=True,
    ),
    "sam_hq": Family(
        load=Lazy("samscope.models.sam2_and_hq_sam:load_pretrained", builder="SamHQModel"),
        encoder=Lazy("samscope.models.sam2_and_hq_sam:HqImageEncoder"),
        model_types=["sam_hq"],
        converts_to_openvino=False,
    ),
}

# Each takes its family's network. They stand apart, so that an edit to one encodes nothing again.
DECODERS = {
    "sam": Lazy("samscope.models.sam1:SamDecoder"),
    "sam2": Lazy("samscope.models.sam2_and_hq_sam:Sam2Decoder"),
    "sam_hq": Lazy("samscope.models.sam2_and_hq_sam:HqDecoder"),
}

HUB_NAMES = {
    "vit_b": "facebook/sam-vit-base",
    "vit_l": "facebook/sam-vit-large",
    "vit_h": "facebook/sam-vit-huge",
    "sam2_tiny": "facebook/sam2.1-hiera-tiny",
    "sam2_small": "facebook/sam2.1-hiera-small",
    "sam2_base_plus": "facebook/sam2.1-hiera-base-plus",
    "sam2_large": "facebook/sam2.1-hiera-large",
    "hq_vit_b": "syscv-community/sam-hq-vit-base",
    "hq_vit_l": "syscv-community/sam-hq-vit-large",
    "hq_vit_h": "syscv-community/sam-hq-vit-huge",
}


# The name and source of the networks that the audit and the library use beside SAM.
TEXTURE_NETWORK = "resnet18", "microsoft/resnet-18"
SALIENCY_NETWORK = "dinov2", "facebook/dinov2-small"


# Billions of multiply-adds for an image, by which one model's speed gives another's.
# Those of SAM 2.1 are rough, and serve only to put the models in order.
ENCODER_WORK = {
    **{"vit_b": 490, "vit_l": 1490, "vit_h": 2980},
    **{"hq_vit_b": 500, "hq_vit_l": 1500, "hq_vit_h": 2990},
    **{"sam2_tiny": 140, "sam2_small": 170, "sam2_base_plus": 300, "sam2_large": 850},
}

# The sizes of the hub's files, for a dry run's estimate.
DOWNLOAD_MB = {
    **{HUB_NAMES["vit_b"]: 375, HUB_NAMES["vit_l"]: 1250, HUB_NAMES["vit_h"]: 2565},
    **{HUB_NAMES["sam2_tiny"]: 156, HUB_NAMES["sam2_small"]: 184},
    **{HUB_NAMES["sam2_base_plus"]: 324, HUB_NAMES["sam2_large"]: 898},
    **{"microsoft/resnet-18": 47, "facebook/dinov2-small": 89},
}
