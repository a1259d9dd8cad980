from contextlib import nullcontext

import numpy as np
import pytest
import skimage.data
import torch
import torchvision
import transformers
from PIL import Image

import samscope
from samscope.bench.style_transfer import random_vgg, save_vgg, textbook_transfer
from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD
from samscope.core.masks import resize_mask
from samscope.datasets.image_files import read_photo
from samscope.models.resnet import ResNetStem
from samscope.models.vgg import StyleFeatures
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments.composites import alphas
from samscope.papers.limits.experiments.lbfgs import BatchedLBFGS
from samscope.papers.limits.experiments.style_transfer import Style
from support.bf16 import fast_bf16
from support.reference import read_reference_mask, reference_rows

PHOTO, TEXTURE = (
    np.array(Image.fromarray(image).convert("RGB").resize((32, 32)))
    for image in (skimage.data.chelsea(), skimage.data.immunohistochemistry())
)


def load(path, precision="fp32"):
    return StyleFeatures(find_weights("network", str(path)), torch.device("cpu"), precision)


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    return load(save_vgg(random_vgg(), tmp_path_factory.mktemp("weights") / "vgg19.pth"))


def test_the_eight_alphas():
    assert np.round(alphas(8), 1)[[0, 1, 7]].tolist() == [1, 572.3, 4000]


def test_the_fixture_has_torchvisions_names_and_shapes():
    with torch.device("meta"):
        real = torchvision.models.vgg19().state_dict()
    ours = random_vgg().state_dict(prefix="features.")
    assert [(k, v.shape) for k, v in ours.items()] == [(k, v.shape) for k, v in real.items()][:10]


def test_the_stand_in_is_a_resnets_first_five_layers(tmp_path):
    torch.manual_seed(0)
    resnet = torchvision.models.resnet18()
    images = torch.rand(2, 3, 32, 32)
    resnet(images)  # Gives the batch norms statistics of their own.
    torch.save(resnet.eval().state_dict(), tmp_path / "resnet.pth")
    expected = []
    for module in resnet.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_hook(lambda *call: expected.append(call[2].detach().clone()))
    resnet(torchvision.transforms.functional.normalize(images, IMAGENET_MEAN, IMAGENET_STD))
    actual = load(tmp_path / "resnet.pth")(images)
    torch.testing.assert_close(actual, expected[:5], atol=1e-4, rtol=1e-4)


def test_a_resnet_under_transformers_names_is_read_alike(tmp_path):
    torch.manual_seed(0)
    sizes = {"layer_type": "basic", "depths": [2], "hidden_sizes": [64]}
    resnet = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))
    images = torch.rand(2, 3, 32, 32)
    resnet(images)
    resnet.eval().save_pretrained(tmp_path)
    expected = []
    for module in resnet.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_hook(lambda *call: expected.append(call[2].detach().clone()))
    resnet(torchvision.transforms.functional.normalize(images, IMAGENET_MEAN, IMAGENET_STD))
    torch.testing.assert_close(load(tmp_path)(images), expected, atol=1e-4, rtol=1e-4)


def test_the_papers_resnet_is_a_stand_in_for_styles_but_not_for_textures():
    weights = find_weights("resnet18", "microsoft/resnet-18")
    assert ResNetStem(weights)(PHOTO).shape == (512, 512, 64) and weights.stand_in == ""
    assert StyleFeatures(weights, torch.device("cpu")).stand_in == "style features from resnet18"


def test_another_network_is_refused(small_sam_path):
    with pytest.raises(InputError, match="neither a VGG19 nor a ResNet-18"):
        load(small_sam_path)


@pytest.mark.parametrize("history", [3, 100], ids=["history wraps", "history grows"])
def test_each_problem_follows_pytorchs_lbfgs(history):
    torch.manual_seed(0)
    stiffness, start = torch.rand(3, 30).double() * 20 + 0.1, torch.randn(3, 30).double()
    start[2] = 0  # Already solved, so it must stay put.

    def loss(x, k):
        return (k * x**2 + x**4).sum()

    ours, optimiser = start, BatchedLBFGS(start, history)
    for _ in range(12):
        ours = ours + optimiser.step(torch.func.grad(loss)(ours, stiffness))
    for x, k, result in zip(start, stiffness, ours, strict=True):
        x = x.clone().requires_grad_()

        def closure(x=x, k=k):
            x.grad = torch.func.grad(loss)(x.detach(), k)
            return loss(x.detach(), k)

        torch.optim.LBFGS([x], max_iter=12, max_eval=99, history_size=history).step(closure)
        torch.testing.assert_close(result, x.detach())


@pytest.mark.parametrize("alpha", [572.3, 4000])
def test_batched_and_textbook_transfer_start_alike_and_end_within_five_percent(vgg, alpha):
    reference, _ = textbook_transfer(random_vgg(), PHOTO, TEXTURE, alpha, 100)
    style = Style(vgg, TEXTURE)
    first_steps = [style.transfer(PHOTO, [1, alpha], n).loss[1].item() for n in range(1, 6)]
    assert first_steps == pytest.approx(np.minimum.accumulate(reference[:5]), rel=1e-3)
    assert first_steps[-1] < 0.99 * first_steps[0]
    final = style.transfer(PHOTO, [1, alpha], 100).loss[1].item()
    assert final == pytest.approx(min(reference), rel=0.05)


def test_bf16_ends_where_fp32_does(tmp_path):
    path = save_vgg(random_vgg(), tmp_path / "vgg19.pth")
    exact = Style(load(path), TEXTURE).transfer(PHOTO, [4000], 60)
    with fast_bf16():
        rounded = Style(load(path, "bf16"), TEXTURE).transfer(PHOTO, [4000], 60)
    assert rounded.loss.item() == pytest.approx(exact.loss.item(), rel=0.05)


@pytest.mark.slow
def test_on_the_real_vgg19_both_precisions_agree_with_the_textbook(samples):
    path, vgg = samples / "weights/vgg19_first_five.safetensors", random_vgg()
    state = find_weights("vgg19", str(path)).load()
    vgg.load_state_dict({key.removeprefix("features."): value for key, value in state.items()})
    swatches = sorted((samples / "colored_brodatz").rglob("*.tif"))
    separabilities = []
    for row, swatch in zip(reference_rows("box_vit_b.csv")[:3], swatches, strict=False):
        photo, texture = (
            np.array(Image.fromarray(read_photo(file)).resize((96, 96)))
            for file in (samples / row["image"], swatch)
        )
        mask = resize_mask(read_reference_mask(samples / row["mask"]), (96, 96))
        losses, image = textbook_transfer(vgg, photo, texture, 4000, 160)
        results = {"textbook": (min(losses), image)}
        for precision in ("fp32", "bf16"):
            with fast_bf16() if precision == "bf16" else nullcontext():
                ours = Style(load(path, precision), texture).transfer(photo, [4000], 160)
            results[precision] = ours.loss.item(), ours.images[0]
        scores = [
            (loss, samscope.separability((255 * image).round().byte().numpy(), mask))
            for loss, image in results.values()
        ]
        print(dict(zip(results, scores, strict=True)))
        (loss, *ours), of_image = zip(*scores, strict=True)
        assert ours == pytest.approx([loss] * 2, rel=0.01)
        separabilities.append(of_image)
    # Rounding sends each run to other pixels of equal loss, so single images differ by chance.
    textbook, *ours = np.mean(separabilities, axis=0)
    assert ours == pytest.approx([textbook] * 2, abs=0.03)


def test_style_loss_falls_as_alpha_rises(vgg):
    # Scaled so that content still matters at the highest alpha.
    scale = Style(vgg, TEXTURE).balancing_alpha(PHOTO) / 4000
    result = Style(vgg, TEXTURE, scale).transfer(PHOTO, alphas(8), 30)
    assert (result.style_loss.diff() < 0).all()
    assert 0 <= result.images.min() < result.images.max() <= 1


def test_a_result_does_not_depend_on_its_batch_mates(vgg):
    style = Style(vgg, TEXTURE)
    first = style.transfer(PHOTO, [1000, 1], 20)
    second = style.transfer(PHOTO, [1000, float("nan")], 20)
    assert torch.equal(first.images[0], second.images[0])
    assert first.iterations[0] > 10
    # The mate whose loss is never finite keeps the image that it started from.
    assert np.array_equal((second.images[1] * 255).round(), PHOTO)
    assert second.iterations[1] == 0
