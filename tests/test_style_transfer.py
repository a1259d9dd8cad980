import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from PIL import Image

from samscope.bench.style_transfer import random_vgg, save_vgg, textbook_transfer
from samscope.core.errors import InputError
from samscope.models.imagenet import IMAGENET_MEAN, IMAGENET_STD
from samscope.models.style_features import StyleFeatures
from samscope.models.weights import find_weights
from samscope.synthesis.conditions import alphas
from samscope.synthesis.lbfgs import BatchedLBFGS
from samscope.synthesis.transfer import Style

PHOTO, TEXTURE = (
    np.array(Image.fromarray(image).convert("RGB").resize((32, 32)))
    for image in (skimage.data.chelsea(), skimage.data.immunohistochemistry())
)


def load(path):
    return StyleFeatures(find_weights("network", str(path)), torch.device("cpu"))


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
    reference = textbook_transfer(random_vgg(), PHOTO, TEXTURE, alpha, 100)
    style = Style(vgg, TEXTURE)
    first_steps = [style.transfer(PHOTO, [1, alpha], n).loss[1].item() for n in range(1, 6)]
    assert first_steps == pytest.approx(np.minimum.accumulate(reference[:5]), rel=1e-3)
    assert first_steps[-1] < 0.99 * first_steps[0]
    final = style.transfer(PHOTO, [1, alpha], 100).loss[1].item()
    assert final == pytest.approx(min(reference), rel=0.05)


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
