import math
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
import skimage.data
import torch

import samscope
from samscope.core.errors import InputError
from samscope.core.prompts import Prompt
from samscope.datasets.object_set import ImageRecord
from samscope.models.decoder import Decoder
from samscope.models.encoder import Features
from samscope.models.predictor import find_sam_weights
from samscope.models.sam1 import SamDecoder, load_sam
from samscope.papers.prompting.experiments.finetuning import Example, finetune, mask_loss
from samscope.papers.prompting.trials import split_groups
from support.layouts import HEIGHT, WIDTH, block
from support.networks import small_sam

CPU = torch.device("cpu")


def example(ground_truth, features=None):
    embedding = torch.randn(32, 64, 64, generator=torch.Generator().manual_seed(0))
    features = features or Features({"embedding": embedding}, (HEIGHT, WIDTH))
    rows, columns = np.nonzero(ground_truth)
    prompt = Prompt(np.array([[columns.mean(), rows.mean()], [1, 1]]), np.array([1, 0]))
    return Example(prompt, lambda: features, lambda: ground_truth)


def train(sam, checkpoint, max_epochs, training=None, validation=None):
    training = training or [example(block()), example(block(30, 40))]
    options = {"loss": "dice_and_cross_entropy", "max_epochs": max_epochs, "seed": 0}
    return finetune(SamDecoder(sam, CPU), training, validation or training, checkpoint, **options)


def test_the_losses_on_undecided_logits():
    # The object is the top half of the square, and the rest is padding.
    logits, ground_truth = torch.zeros(4, 4), np.ones((10, 20), bool)
    dice = 1 - 2 * (8 * 0.5) / (16 * 0.25 + 8)
    assert mask_loss(logits, ground_truth, "dice") == pytest.approx(dice, abs=1e-5)
    both = mask_loss(logits, ground_truth, "dice_and_cross_entropy")
    assert both == pytest.approx(dice + math.log(2), abs=1e-5)


def test_only_the_prompt_encoder_changes(tmp_path):
    before, sam = small_sam().state_dict(), small_sam()
    train(sam, tmp_path / "checkpoint", 1)
    changed = {name for name, tensor in sam.state_dict().items() if not tensor.equal(before[name])}
    vectors = "point_embeddings.0", "point_embeddings.1", "not_a_point_embed", "no_mask_embed"
    assert changed == {f"prompt_encoder.{name}.weight" for name in vectors}


def test_a_resumed_run_ends_where_an_undisturbed_one_does(tmp_path):
    whole, resumed = small_sam(), small_sam()
    expected = train(whole, tmp_path / "whole", 3)
    train(small_sam(), tmp_path / "resumed", 1)
    with patch.object(Decoder, "logits", autospec=True, side_effect=Decoder.logits) as decodes:
        assert train(resumed, tmp_path / "resumed", 3) == expected
    assert decodes.call_count == 2 * (2 + 2)  # Two more epochs, each training and validating.
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_it_stops_after_five_worse_epochs_and_keeps_the_best(tmp_path):
    learnt = example(block())
    opposite = Example(learnt.prompt, learnt.features, lambda: ~block())
    stopped, after_one = small_sam(), small_sam()
    assert len(train(stopped, tmp_path / "a", 50, [learnt], [opposite])) == 6
    train(after_one, tmp_path / "b", 1, [learnt], [opposite])
    torch.testing.assert_close(stopped.state_dict(), after_one.state_dict(), atol=0, rtol=0)


@pytest.mark.slow
def test_the_real_models_training_loss_falls(tmp_path):
    image = skimage.data.coffee()
    ground_truth = np.hypot(*np.ogrid[-130:270, -290:310]) < 110
    features = samscope.load_model("vit_b", "cpu").embed(image)
    sam = load_sam(find_sam_weights("vit_b"))
    history = train(sam, tmp_path / "checkpoint", 8, [example(ground_truth, features)])
    print(losses := [round(epoch["training_loss"], 3) for epoch in history])
    assert losses[-1] < 0.9 * losses[0]


def test_images_split_300_to_100_with_a_tenth_for_validation():
    records = [ImageRecord("d", str(n), str(n), 1, 1) for n in range(400)]
    splits = split_groups(records, {}, seed=0)
    assert Counter(splits.values()) == {"train": 270, "validation": 30, "test": 100}
    assert split_groups(records[::-1], {}, seed=0) == splits
    listed = split_groups(records, {"d": [7, "9"]}, seed=0)
    assert {group for (_, group), side in listed.items() if side == "test"} == {"7", "9"}
    with pytest.raises(InputError, match="d has no '400'"):
        split_groups(records, {"d": [400]}, seed=0)
