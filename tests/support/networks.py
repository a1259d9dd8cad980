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


def small_sam(seed=0, width=16):
    """One windowed and one global block. Nothing is left at zero, so every term matters."""
    torch.manual_seed(seed)
    encoder = ImageEncoderViT(
        embed_dim=width,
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


def save_small_inpainter(folder, flags_everything=False):
    """A whole Stable Diffusion inpainting pipeline, safety filter included, as an fp16 variant."""
    import diffusers
    import transformers
    from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker

    torch.manual_seed(0)
    tower = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
    }
    text = {**tower, "vocab_size": 2, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    vision = {**tower, "image_size": 32, "patch_size": 16}
    checker = StableDiffusionSafetyChecker(
        transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=8)
    )
    # An image is flagged when a cosine exceeds this.
    checker.concept_embeds_weights.data.fill_(-2 if flags_everything else 2)
    pipeline = diffusers.StableDiffusionInpaintPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=["DownEncoderBlock2D"] * 4,
            up_block_types=["UpDecoderBlock2D"] * 4,
            block_out_channels=[4] * 4,
            norm_num_groups=2,
        ),
        unet=diffusers.UNet2DConditionModel(
            sample_size=64,
            in_channels=9,
            down_block_types=["CrossAttnDownBlock2D"],
            up_block_types=["CrossAttnUpBlock2D"],
            mid_block_type=None,
            block_out_channels=[8],
            layers_per_block=1,
            norm_num_groups=2,
            attention_head_dim=2,
            cross_attention_dim=8,
        ),
        text_encoder=transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
        tokenizer=transformers.CLIPTokenizer(
            vocab={"<|startoftext|>": 0, "<|endoftext|>": 1}, merges=[], model_max_length=77
        ),
        scheduler=diffusers.PNDMScheduler(skip_prk_steps=True, steps_offset=1),
        safety_checker=checker,
        feature_extractor=transformers.CLIPImageProcessor(size=32, crop_size=32),
    )
    pipeline.to(dtype=torch.float16).save_pretrained(folder, variant="fp16")
    return folder


class _Redness(torch.nn.Module):
    def forward(self, pixels):
        return pixels[:, :1]


def save_exported_saliency(path):
    """In place of a user's saliency network: whatever is red is salient."""
    torch.export.save(torch.export.export(_Redness(), (torch.rand(1, 3, 224, 224),)), path)
    return path


def save_small_hq_sam(folder):
    import transformers

    vision = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_dim": 32}
    config = transformers.SamHQConfig(
        vision_config=vision
        | {"output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": [0]},
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={
            "hidden_size": 32,
            "mlp_dim": 32,
            "vit_dim": 16,
            "iou_head_hidden_dim": 32,
        },
    )
    model = transformers.SamHQModel(config)
    torch.manual_seed(0)
    # transformers' own initial values are so small that every mask would be empty.
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
        else:
            torch.nn.init.constant_(parameter, float(name.endswith("weight")))
    model.save_pretrained(folder)
    return folder
