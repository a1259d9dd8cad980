"""SAM 2.1, HQ-SAM and fine-tuned prompt encoders, behind the same interface as the first SAM."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch
import transformers

import samscope
from samscope.core.errors import InputError
from samscope.core.prompts import Prompt
from samscope.models.finetuned import save_prompt_encoder
from samscope.models.predictor import find_sam_weights, load_decoder, load_encoder
from samscope.models.registry import HUB_NAMES
from samscope.papers.prompting.experiments.finetuning import Example, PromptEncoderTrainer
from support.networks import save_small_hq_sam, save_small_sam, small_sam

CPU = torch.device("cpu")
IMAGE = skimage.data.coffee()
CUP = np.hypot(*np.ogrid[-130:270, -290:310]) < 110
BOX, POINTS, LABELS = [170, 15, 415, 310], [[290, 130], [60, 300]], [1, 0]
PROMPTS = [
    {"box": BOX},
    {"points": POINTS, "labels": LABELS},
    {"points": POINTS, "labels": LABELS, "box": BOX},
]


@pytest.fixture(scope="module")
def hq_path(tmp_path_factory):
    return save_small_hq_sam(tmp_path_factory.mktemp("hq"))


@pytest.fixture(scope="module")
def sam2():
    model = samscope.load_model("sam2_tiny", "cpu", "fp32")
    return model, model.embed(IMAGE)


def as_inputs(processor, prompt):
    return processor(
        images=IMAGE,
        input_points=[[prompt["points"]]] if "points" in prompt else None,
        input_labels=[[prompt["labels"]]] if "points" in prompt else None,
        input_boxes=[[prompt["box"]]] if "box" in prompt else None,
        return_tensors="pt",
    )


@torch.no_grad()
def test_real_sam2_gives_the_masks_of_transformers_own_pipeline(sam2):
    model, features = sam2
    theirs = transformers.Sam2Model.from_pretrained(HUB_NAMES["sam2_tiny"])
    processor = transformers.Sam2Processor(transformers.Sam2ImageProcessor())
    embeddings = theirs.get_image_embeddings(as_inputs(processor, PROMPTS[0])["pixel_values"])
    for prompt in PROMPTS:
        inputs = as_inputs(processor, prompt)
        del inputs["pixel_values"]
        outputs = [
            theirs(**inputs, image_embeddings=embeddings, multimask_output=many)
            for many in (False, True)
        ]
        logits = torch.cat([output.pred_masks for output in outputs], dim=2)
        [[expected]] = processor.post_process_masks(logits, inputs["original_sizes"])
        masks, predicted_iou = model.predict(features, **prompt)
        print(f"{(masks != expected.numpy()).mean():.1e} of the pixels differ")
        assert predicted_iou.max() > 0.8
        assert (masks != expected.numpy()).mean() < 1e-3
        scores = torch.cat([output.iou_scores.flatten() for output in outputs])
        assert predicted_iou == pytest.approx(scores.numpy(), abs=5e-3)
    earlier = logits[:, :, 1]
    refined = theirs(
        **inputs, image_embeddings=embeddings, input_masks=earlier
    ).iou_scores.flatten()
    ours = model.predict(features, **prompt, previous=earlier[0, 0].numpy()).predicted_iou[1:]
    assert ours == pytest.approx(refined.numpy(), abs=5e-3)
    assert ours != pytest.approx(predicted_iou[1:], abs=5e-3)


def test_real_sam2_in_bf16_differs_only_by_rounding(sam2):
    rounded = load_encoder(find_sam_weights("sam2_tiny"), CPU, "bf16")(IMAGE).maps
    for name, exact in sam2[1].maps.items():
        assert (rounded[name] - exact).norm() / exact.norm() < 0.06


@torch.no_grad()
@pytest.mark.parametrize("prompt", PROMPTS)
def test_hq_sam_is_transformers_own_once_the_prompt_reaches_the_image(hq_path, prompt):
    def hand_back(module, arguments, keywords, outputs):
        image = keywords["image_embeddings"]
        image.copy_(outputs[1].mT.reshape(image.shape).mT)

    theirs = transformers.SamHQModel.from_pretrained(hq_path)
    theirs.mask_decoder.transformer.register_forward_hook(hand_back, with_kwargs=True)
    processor = transformers.SamHQProcessor(transformers.SamImageProcessor())
    inputs = as_inputs(processor, prompt).to(torch.float32)
    sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
    single, triple = (
        processor.post_process_masks(theirs(**inputs, multimask_output=many).pred_masks, *sizes)[0]
        for many in (False, True)
    )
    model = samscope.load_model(hq_path, "cpu", "fp32")
    masks, predicted_iou = model.predict(model.embed(IMAGE), **prompt)
    best_first = [0, *(1 + np.argsort(-predicted_iou[1:]))]
    assert 0.01 < masks.mean() < 0.99
    assert (masks[best_first] != torch.cat([single[0], triple[0]]).numpy()).mean() < 5e-3


@pytest.mark.slow
def test_hq_sam_with_the_real_sams_weights_and_no_correction_is_sam(tmp_path):
    hq = transformers.SamHQModel(transformers.SamHQConfig())
    hq.load_state_dict(find_sam_weights("vit_b").load(), strict=False)
    for parameter in hq.mask_decoder.hq_mask_mlp.parameters():
        torch.nn.init.zeros_(parameter)
    hq.save_pretrained(tmp_path)
    models = [samscope.load_model(name, "cpu") for name in ("vit_b", tmp_path)]
    plain, refined = (model.predict(model.embed(IMAGE), box=BOX).masks for model in models)
    print("IoU with SAM's masks:", iou := (plain & refined).sum() / (plain | refined).sum())
    assert iou > 0.9


@pytest.mark.parametrize("family", ["sam", "sam2", "sam_hq"])
def test_a_tuned_prompt_encoder_loads_by_itself(tmp_path, request, family):
    fixture = {"sam": "small_sam_path", "sam_hq": "hq_path"}.get(family)
    base = find_sam_weights(str(request.getfixturevalue(fixture)) if fixture else "sam2_tiny")
    model = samscope.load_model(base.source, "cpu", "fp32")
    features = model.embed(IMAGE) if fixture else request.getfixturevalue("sam2")[1]
    prompt = Prompt.checked(POINTS, LABELS, None)
    examples = [Example(prompt, lambda: features, lambda: CUP)]

    decoder = load_decoder(base, CPU)
    trainer = PromptEncoderTrainer(decoder, "dice")
    before = trainer.validate(examples)
    trainer.train(examples * 2)
    assert trainer.validate(examples) < before
    save_prompt_encoder(path := tmp_path / "tuned.safetensors", decoder.prompt_encoder, base, "")

    [expected] = decoder.decode(features, [prompt])
    loaded = samscope.load_model(path, "cpu", "fp32").predict(features, POINTS, LABELS)
    assert loaded.predicted_iou == pytest.approx(expected.predicted_iou[0].numpy(), abs=1e-6)
    assert (loaded.masks != model.predict(features, POINTS, LABELS).masks).any()
    # Features are stored under this hash, so the base's serve.
    assert find_sam_weights(str(path)).sha256 == base.sha256


def test_a_tuned_prompt_encoder_of_format_1_opens(tmp_path, small_sam_path):
    base = find_sam_weights(str(small_sam_path))
    about = {"samscope_format": "1", "base_source": base.source, "base_revision": ""}
    about |= {"base_sha256": base.sha256, "stand_ins": ""}
    other = small_sam(seed=1).prompt_encoder
    path = tmp_path / "random.safetensors"
    safetensors.torch.save_file(other.state_dict(prefix="prompt_encoder."), path, about)
    loaded = load_decoder(find_sam_weights(str(path)), CPU).prompt_encoder
    torch.testing.assert_close(loaded.state_dict(), other.state_dict())


def test_a_previous_mask_draws_the_real_sam_towards_it(monkeypatch):
    monkeypatch.delenv("SAMSCOPE_CACHE")  # Like its download, ViT-B's conversion is worth keeping.
    model = samscope.load_model("vit_b")
    features = model.embed(IMAGE)
    cup = model.predict(features, box=BOX).masks[0]

    def iou(**previous):
        mask = model.predict(features, [[284, 56]], [1], **previous).masks[0]
        return (mask & cup).sum() / (mask | cup).sum()

    assert iou(previous=cup) > iou() + 0.05


def test_a_tuned_prompt_encoder_refuses_another_base(tmp_path, small_sam_path):
    base = find_sam_weights(str(shutil.copy(small_sam_path, tmp_path / "base.pth")))
    tuned = tmp_path / "tuned.safetensors"
    save_prompt_encoder(tuned, load_decoder(base, CPU).prompt_encoder, base, "")
    save_small_sam(tmp_path / "base.pth", seed=1)
    with pytest.raises(InputError, match="tuned on other weights than .*base.pth"):
        samscope.load_model(tuned)
    (tmp_path / "base.pth").unlink()
    with pytest.raises(InputError, match="needs the model that it was tuned on"):
        samscope.load_model(tuned)
