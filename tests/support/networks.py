"""Small random networks, saved in the formats that the real ones come in."""

import torch
import torchvision
from segment_anything.modeling import (
    ImageEncoderViT,
    MaskDecoder,
    PromptEncoder,
    Sam,
    TwoWayTransformer,
)


def small_sam(seed=0):
    """One windowed and one global block. Nothing is left at zero, so every term matters."""
    torch.manual_seed(seed)
    encoder = ImageEncoderViT(
        embed_dim=16,
        depth=2,
        num_heads=2,
        out_chans=32,
        norm_layer=lambda width: torch.nn.LayerNorm(width, eps=1e-6),
        use_rel_pos=True,
        window_size=14,
        global_attn_indexes=[1],
    )
    for parameter in encoder.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.3)
    decoder = MaskDecoder(transformer_dim=32, transformer=TwoWayTransformer(2, 32, 8, 32))
    return Sam(encoder, PromptEncoder(32, (64, 64), (1024, 1024), 16), decoder).eval()


def save_small_sam(path, seed=0):
    torch.save(small_sam(seed).state_dict(), path)
    return path


def save_random_resnet(path):
    torch.manual_seed(0)
    torch.save(torchvision.models.resnet18().state_dict(), path)
    return path
