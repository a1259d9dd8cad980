"""No tensor is left on the wrong device. torch's meta device plays the GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.fx.experimental import _config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from samscope.bench.style_transfer import random_vgg, save_vgg
from samscope.core.prompts import Prompt
from samscope.models import decoder, encoder
from samscope.models.detail_head import DetailHead
from samscope.models.encoder import Features, TorchEncoder
from samscope.models.finetuned import DetailHeadDecoder
from samscope.models.sam1 import SamDecoder
from samscope.models.vgg import StyleFeatures
from samscope.models.vit import FastViT
from samscope.models.weights import find_weights
from samscope.papers.limits.experiments.style_transfer import Style
from samscope.papers.prompting.experiments.finetuning import mask_loss
from support.layouts import block, noise
from support.networks import small_sam

# Like a GPU's tensors, its own can't be mixed with the CPU's, or be read by NumPy.
OTHER = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would, some of which the meta device lets pass."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [
            each for each in tree_leaves([args, kwargs]) if torch.is_tensor(each) and each.ndim
        ]
        if function.overloadpacket.__name__ not in ("copy_", "index", "index_put_"):
            assert len({each.device for each in tensors}) <= 1, f"{function} mixes devices"
        return function(*args, **kwargs or {})


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    for module in (encoder, decoder):
        monkeypatch.setitem(module._BATCH_SIZES, "meta", 2)
    # These two read values, of which the meta device has none.
    monkeypatch.setattr(torch, "equal", lambda *tensors: True)
    with _config.patch(meta_nonzero_assume_all_nonzero=True):
        yield


def test_a_stray_tensor_is_caught():
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2, 2, device=OTHER) @ torch.ones(2, 2)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_encoding(precision):
    encode = TorchEncoder(FastViT(small_sam(), precision), OTHER, precision)
    with OneDevice():
        assert encode(noise()).maps["embedding"].device == OTHER


def test_decoding_and_its_gradient():
    sam = SamDecoder(small_sam(), OTHER)
    stored = Features({"embedding": torch.zeros(32, 64, 64).half()}, block().shape)
    prompts = [Prompt.checked([[3, 4]] * n, [1] * n, [1, 2, 30, 40]) for n in (0, 2, 2, 30)]
    prompts.append(replace(prompts[1], previous=np.zeros((256, 256))))
    with OneDevice():
        assert {each.masks.device for each in sam.decode(stored, prompts, by_column=True)} == {
            OTHER
        }
        mask_loss(
            sam.logits(stored, prompts[:1])[0][0, 0], block(), "dice_and_cross_entropy"
        ).backward()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_style_transfer(tmp_path, precision):
    network = StyleFeatures(
        find_weights("vgg", str(save_vgg(random_vgg(), tmp_path / "vgg.pth"))), OTHER, precision
    )
    with OneDevice():
        assert Style(network, noise()).transfer(noise(1), [1, 9], 4).images.device == OTHER


@pytest.mark.parametrize("needs_prompt", [True, False])
def test_a_detail_head(needs_prompt):
    sam = DetailHeadDecoder(
        SamDecoder(small_sam(), OTHER), DetailHead(32).state_dict(), needs_prompt
    )
    stored = Features({"embedding": torch.zeros(32, 64, 64).half()}, block().shape, noise)
    with OneDevice():
        [decoded] = sam.decode(stored, [Prompt.checked(None, None, [1, 2, 30, 40])])
    assert decoded.masks.device == decoded.predicted_iou.device == OTHER
