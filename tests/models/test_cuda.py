"""A GPU against torch on the CPU. Without a real one, they run on a simulated one, and say so."""

from contextlib import contextmanager, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
import torch
import transformers
from PIL import Image
from segment_anything import SamPredictor

import samscope
from samscope.bench.style_transfer import random_vgg, save_vgg
from samscope.core.masks import encode_rle
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.finetuning import training
from samscope.inference.cached_sam import CachedSam, count_on_device, count_on_host
from samscope.models.detail_head import DetailHead
from samscope.models.devices import Batcher, resolve_device
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import Features, TorchEncoder
from samscope.models.finetuned import DetailHeadDecoder, save_prompt_encoder
from samscope.models.predictor import family_of, find_sam_weights, load_decoder, load_encoder
from samscope.models.registry import FAMILIES
from samscope.models.vgg import StyleFeatures
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments.style_transfer import Style
from samscope.papers.prompting.experiments.finetuning import Example, finetune
from support.commands import few_steps, line_scene, write_lines
from support.networks import save_small_hq_sam, small_sam
from support.simulated_gpu import simulated_gpu

IS_REAL = torch.cuda.is_available()
# A real GPU's allocator takes memory in large blocks, so only large work runs out of it.
SIDE = 512 if IS_REAL else 48
CPU, CUDA = torch.device("cpu"), torch.device("cuda")
IMAGE = skimage.data.coffee()
CUP = np.hypot(*np.ogrid[-130:270, -290:310]) < 110
BOX = [170, 15, 415, 310]
PROMPTS = [
    Prompt.checked(None, None, BOX),
    Prompt.checked([[290, 130], [60, 300]], [1, 0], None),
    Prompt.checked([[250, 100], [500, 20]], [1, 1], None),
    Prompt.checked([[25 * n, 15 * n] for n in range(20)], [1, 0] * 10, BOX),
    replace(Prompt.checked([[290, 130]], [1], None), previous=np.eye(256, dtype=np.float32)),
]


@pytest.fixture(autouse=True, params=["real GPU" if IS_REAL else "simulated GPU"])
def gpu():
    with nullcontext() if IS_REAL else simulated_gpu():
        assert resolve_device("auto") == CUDA
        yield


@pytest.fixture(scope="module")
def weights(small_sam_path):
    return find_sam_weights(str(small_sam_path))


@pytest.fixture(scope="module")
def features(weights):
    return encode_on_cpu(weights)


@pytest.fixture(scope="module", params=["sam", "sam2", "sam_hq"])
def family(request, weights, tmp_path_factory):
    """The weights of each family, with their features from the CPU."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "sam2":
        torch.manual_seed(0)
        transformers.Sam2Model(transformers.Sam2Config()).save_pretrained(folder)
    elif request.param == "sam_hq":
        save_small_hq_sam(folder)
    found = weights if request.param == "sam" else find_sam_weights(str(folder))
    return found, encode_on_cpu(found)


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    return find_weights(
        "vgg", str(save_vgg(random_vgg(), tmp_path_factory.mktemp("vgg") / "a.pth"))
    )


def encode_on_cpu(weights):
    family = FAMILIES[family_of(weights)]
    network = family.encoder(family.load(weights), "fp32")
    return TorchEncoder(network, CPU, "fp32", family.stretches)(IMAGE)


def error(actual, expected):
    return float((actual.to(expected) - expected).norm() / expected.norm())


def resized(image, side):
    return np.array(Image.fromarray(image).convert("RGB").resize((side, side)))


@contextmanager
def half_the_memory(work):
    """Leave the GPU half of the memory that `work` takes, beyond what it holds already."""
    work()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    work()
    needed = torch.cuda.max_memory_allocated() - held
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + needed / 2
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_a_tensor_that_is_left_on_the_cpu_is_caught(weights, features, monkeypatch):
    [decoded] = load_decoder(weights, CUDA).decode(features, PROMPTS[:1])
    with pytest.raises(TypeError, match="numpy"):
        decoded.masks.numpy()
    decoder = load_decoder(weights, CUDA)
    monkeypatch.setattr(decoder, "_on_device", lambda cached: cached.float()[None])
    with pytest.raises(RuntimeError, match="same device"):
        list(decoder.decode(features, PROMPTS[:1]))


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_each_family_encodes_a_batch_as_the_cpu_does(family, precision, tolerance):
    weights, expected = family
    encoder = load_encoder(weights, CUDA, precision)
    _, maps = encoder.encode_all([IMAGE[:50], IMAGE], np.asarray)
    assert maps["embedding"].is_cuda and maps.keys() == expected.maps.keys()
    assert max(error(maps[name], expected.maps[name]) for name in maps) < tolerance


def test_the_embedding_is_the_stock_predictors(weights):
    stock = SamPredictor(small_sam())
    stock.set_image(IMAGE)
    maps = load_encoder(weights, CUDA, "fp32", blocks=[0])(IMAGE).maps
    assert error(maps["embedding"], stock.features[0]) < 1e-4
    assert maps["block_0"].shape == (16, 64, 64)


def test_compiled_blocks_encode_alike(weights, features, capsys):
    encoder = load_encoder(weights, CUDA, "bf16")
    encoder.compile()
    *_, maps = encoder.encode_all([IMAGE] * encoder.batcher.size, np.asarray)
    assert "uncompiled" not in capsys.readouterr().err
    assert error(maps["embedding"], features.maps["embedding"]) < 0.05


def test_embeddings_are_cached_from_the_gpu(weights, features, tmp_path):
    cache = EmbeddingCache(tmp_path, weights, CUDA, "bf16")
    assert cache.encode_missing({"a": lambda: IMAGE[:50], "b": lambda: IMAGE}, "") == 2
    assert error(cache.load("b")["embedding"], features.maps["embedding"]) < 0.05


@pytest.mark.parametrize("by_column", [False, True])
def test_each_family_decodes_as_the_cpu_does(family, by_column):
    weights, features = family
    on_cpu, on_gpu = (
        load_decoder(weights, device).decode(features, PROMPTS, by_column) for device in (CPU, CUDA)
    )
    for expected, actual in zip(on_cpu, on_gpu, strict=True):
        assert actual.indices == expected.indices and actual.masks.is_cuda
        assert error(actual.logits, expected.logits) < 1e-3
        assert error(actual.predicted_iou, expected.predicted_iou) < 1e-3
        assert (actual.masks.cpu() != expected.masks).float().mean() < 5e-3


def test_no_decoder_convolves_in_tf32(family):
    weights, features = family
    decoder, seen = load_decoder(weights, CUDA), []
    for module in (*decoder.prompt_encoder.modules(), *decoder.mask_decoder.modules()):
        module.register_forward_pre_hook(
            lambda *_: seen.append(torch.backends.cudnn.conv.fp32_precision)
        )
    list(decoder.decode(features, PROMPTS[-1:]))
    assert set(seen) == {"ieee"}


@pytest.mark.parametrize("needs_prompt", [True, False])
def test_a_detail_head_decodes_as_on_the_cpu(weights, features, needs_prompt):
    state = DetailHead(len(features.maps["embedding"])).state_dict()
    [expected], [actual] = (
        DetailHeadDecoder(load_decoder(weights, device), state, needs_prompt).decode(
            features, PROMPTS[:1]
        )
        for device in (CPU, CUDA)
    )
    assert actual.masks.is_cuda and (actual.masks.cpu() != expected.masks).float().mean() < 5e-3


@pytest.mark.parametrize("void", [None, np.roll(CUP, 60)], ids=["no void", "void"])
def test_pixels_are_counted_exactly(void):
    masks = torch.rand(3, 4, *CUP.shape[::-1], generator=torch.Generator().manual_seed(0)).mT > 0.5
    ground_truths = [CUP, np.asfortranarray(~CUP), CUP]
    counts = count_on_device(masks.to(CUDA), ground_truths, void)
    assert (counts == count_on_host(masks, ground_truths, void)).all()


def score(model, features, prompts):
    outputs = dict(model.segment(features, prompts, lambda _: CUP, None))
    return np.stack([outputs[index].counts for index in range(len(prompts))])


def test_prompts_are_scored_as_on_the_cpu(weights, features):
    on_cpu, on_gpu = (
        score(CachedSam(load_decoder(weights, device), weights), features, PROMPTS)
        for device in (CPU, CUDA)
    )
    assert on_cpu.any() and np.abs(on_gpu - on_cpu).max() < 1e-3 * CUP.size


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.05), ("bf16", 0.1)])
def test_style_transfer_reaches_the_cpus_loss(vgg, precision, tolerance):
    photo, texture = resized(IMAGE, 64), resized(skimage.data.brick(), 64)
    on_cpu, on_gpu = (
        Style(StyleFeatures(vgg, *where), texture) for where in ((CPU, "fp32"), (CUDA, precision))
    )
    expected, actual = (style.transfer(photo, [1, 500], 20) for style in (on_cpu, on_gpu))
    assert (expected.loss < on_cpu.transfer(photo, [1, 500], 1).loss).all()
    assert actual.loss.tolist() == pytest.approx(expected.loss.tolist(), rel=tolerance)
    assert on_gpu.balancing_alpha(photo) == pytest.approx(on_cpu.balancing_alpha(photo), tolerance)


def test_the_prompt_encoder_is_tuned_as_on_the_cpu(weights, features, tmp_path):
    examples = [Example(prompt, lambda: features, lambda: CUP) for prompt in PROMPTS[1:4]]
    losses = {}
    for device in (CPU, CUDA):
        decoder, checkpoint = load_decoder(weights, device), tmp_path / device.type
        for epochs in (1, 3):  # The second call resumes from the first's checkpoint.
            history = finetune(
                decoder, examples, examples, checkpoint, loss="dice", max_epochs=epochs, seed=0
            )
        losses[device] = [epoch["validation_loss"] for epoch in history]
    assert losses[CUDA][2] < losses[CUDA][0]
    assert losses[CUDA] == pytest.approx(losses[CPU], abs=1e-4)
    save_prompt_encoder(tmp_path / "tuned.safetensors", decoder.prompt_encoder, weights, "")
    loaded = load_decoder(find_sam_weights(str(tmp_path / "tuned.safetensors")), CPU).prompt_encoder
    tuned = decoder.prompt_encoder.state_dict()
    torch.testing.assert_close(loaded.state_dict(), tuned, check_device=False)


@pytest.mark.parametrize("train", [training.train_mask_decoder, training.train_detail_head])
def test_tuning_follows_the_cpus_losses(weights, features, train, monkeypatch):
    record = ImageRecord("", "", "", *CUP.shape, objects=["1"], object_rles=[encode_rle(CUP)])
    monkeypatch.setattr(ImageRecord, "pixels", lambda _: IMAGE)
    losses, compute_loss = {"cpu": [], "cuda": []}, training.segmentation_loss

    def recorded(logits, targets):
        losses[logits.device.type].append(loss := compute_loss(logits, targets))
        return loss

    monkeypatch.setattr(training, "segmentation_loss", recorded)
    for device in (CPU, CUDA):
        moved = Features({"embedding": features.maps["embedding"].to(device)}, CUP.shape)
        model = SimpleNamespace(
            weights=weights, decoder=load_decoder(weights, device), features=lambda _, it=moved: it
        )
        torch.manual_seed(0)
        train([training.Example(record, model)], 5, np.random.default_rng(0), "")
    on_cpu, on_gpu = (torch.stack(each).tolist() for each in losses.values())
    assert len(on_gpu) == 5 and on_gpu == pytest.approx(on_cpu, rel=0.02)


def test_a_u_net_is_tuned_and_finds_objects_on_the_gpu(tmp_path, small_sam_path):
    data = samscope.read_dataset(*write_lines(tmp_path, range(5)))
    options = {"prompt": "none", "method": "head", "learn": "objects", "device": "cuda"}
    with few_steps():
        samscope.tune(data, tmp_path / "model", model=small_sam_path, precision="fp32", **options)
    (image, truth), masks = line_scene(9), []
    for device in ("cpu", "cuda"):
        model = samscope.load_model(tmp_path / "model", device, "fp32")
        masks.append(np.any([x.mask for x in model.predict_objects(model.embed(image))], axis=0))
    assert (masks[0] != masks[1]).mean() < 1e-3 and (masks[1] == truth).mean() > 0.98
    options = {"model": tmp_path / "model", "device": "cuda", "precision": "fp32", "tile": 64}
    assert samscope.segment(tmp_path / "images", tmp_path / "out", **options)["review"][
        "area"
    ].any()


def test_encoding_goes_on_after_running_out_of_memory(weights, features):
    encoder = load_encoder(weights, CUDA, "fp32")

    def encode():
        return [maps["embedding"].cpu() for maps in encoder.encode_all([IMAGE] * 8, np.asarray)]

    with half_the_memory(encode):
        embeddings = encode()
    assert encoder.batcher.size < len(embeddings) == 8
    assert max(error(each, features.maps["embedding"]) for each in embeddings) < 1e-4


def test_scoring_goes_on_after_running_out_of_memory(weights, features, capsys):
    model = CachedSam(load_decoder(weights, CUDA), weights)
    prompts = [Prompt.checked([[9 * n, 6 * n]], [1], None) for n in range(SIDE // 8)]
    expected = score(model, features, prompts)
    with half_the_memory(lambda: score(model, features, prompts)):
        counts = score(model, features, prompts)
    assert "ran out of memory" in capsys.readouterr().err
    assert np.abs(counts - expected).max() < 1e-3 * CUP.size


def test_counting_goes_on_after_running_out_of_memory(weights, capsys):
    model = CachedSam(load_decoder(weights, CUDA), weights)
    masks = torch.rand(64, 4, 3 * SIDE, 4 * SIDE, device=CUDA) > 0.5
    ground_truths = [np.tri(3 * SIDE, 4 * SIDE, dtype=bool)] * 64
    with half_the_memory(lambda: model._count(masks, ground_truths, None)):
        counts = model._count(masks, ground_truths, None)
    assert "ran out of memory" in capsys.readouterr().err
    assert (counts == count_on_host(masks.cpu(), ground_truths, None)).all()


def test_style_transfer_goes_on_after_running_out_of_memory(vgg):
    style = Style(StyleFeatures(vgg, CUDA, "fp32"), resized(skimage.data.brick(), SIDE))
    photo, batcher = resized(IMAGE, SIDE), Batcher(8)

    def transfer():
        batches = batcher.map(lambda alphas: style.transfer(photo, alphas, 3).loss, range(1, 9))
        return torch.cat(list(batches)).tolist()

    expected = transfer()
    with half_the_memory(transfer):
        assert transfer() == pytest.approx(expected, rel=0.02)
    assert batcher.size < 8
