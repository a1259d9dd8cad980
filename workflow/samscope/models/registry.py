"""The families of SAM. A new family is one entry here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from samscope.core.lazy import Lazy


@dataclass(frozen=True)
class Family:
    """`load` makes a network from its weights, and `encoder` and `decoder` take that network.

    `model_types` are the values that mark the family in a config.json beside the weights.
    `names` are the short names of its published weights.
    """

    load: Lazy
    encoder: Lazy
    decoder: Lazy
    model_types: Sequence[str]
    names: Mapping[str, str]
    stretches: bool = False
    converts_to_openvino: bool = True


FAMILIES = {
    "sam": Family(
        load=Lazy("samscope.models.sam1:load_sam"),
        encoder=Lazy("samscope.models.vit:FastViT"),
        decoder=Lazy("samscope.models.sam1:SamDecoder"),
        model_types=["sam"],
        names={
            "vit_b": "facebook/sam-vit-base",
            "vit_l": "facebook/sam-vit-large",
            "vit_h": "facebook/sam-vit-huge",
        },
    ),
    "sam2": Family(
        load=Lazy("samscope.models.pretrained:load_pretrained", builder="Sam2Model"),
        encoder=Lazy("samscope.models.sam2:Sam2ImageEncoder"),
        decoder=Lazy("samscope.models.sam2:Sam2Decoder"),
        model_types=["sam2", "sam2_video"],
        names={
            "sam2_tiny": "facebook/sam2.1-hiera-tiny",
            "sam2_small": "facebook/sam2.1-hiera-small",
            "sam2_base_plus": "facebook/sam2.1-hiera-base-plus",
            "sam2_large": "facebook/sam2.1-hiera-large",
        },
        stretches=True,
    ),
    "sam_hq": Family(
        load=Lazy("samscope.models.pretrained:load_pretrained", builder="SamHQModel"),
        encoder=Lazy("samscope.models.hq_sam:HqImageEncoder"),
        decoder=Lazy("samscope.models.hq_sam:HqDecoder"),
        model_types=["sam_hq"],
        names={
            "hq_vit_b": "syscv-community/sam-hq-vit-base",
            "hq_vit_l": "syscv-community/sam-hq-vit-large",
            "hq_vit_h": "syscv-community/sam-hq-vit-huge",
        },
        converts_to_openvino=False,
    ),
}

HUB_NAMES = {name: source for family in FAMILIES.values() for name, source in family.names.items()}


# The name and source of the networks that the audit and the library use beside SAM.
TEXTURE_NETWORK = "resnet18", "timm/resnet18.a1_in1k"
SALIENCY_NETWORK = "dinov2", "facebook/dinov2-small"


# Billions of multiply-adds for an image, by which one model's speed gives another's.
# Those of SAM 2.1 are rough, and serve only to put the models in order.
ENCODER_WORK = {
    **{"vit_b": 490, "vit_l": 1490, "vit_h": 2980},
    **{"hq_vit_b": 500, "hq_vit_l": 1500, "hq_vit_h": 2990},
    **{"sam2_tiny": 140, "sam2_small": 170, "sam2_base_plus": 300, "sam2_large": 850},
}
