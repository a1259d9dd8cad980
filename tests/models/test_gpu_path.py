"""What only a GPU run uses, made to run on a CPU."""

import subprocess
import sys
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from samscope.core.gpus import claim_gpu
from samscope.inference.cached_sam import count_on_device, count_on_host
from samscope.models.devices import Batcher, exact_fp32, prefetch, resolve_device
from samscope.models.encoder import TorchEncoder
from samscope.models.vit import FastViT
from support.layouts import block, corner, noise
from support.networks import small_sam

CPU = torch.device("cpu")
IMAGES = [noise(0, (100, 300)), noise(1, (50, 20)), noise(2)]


def torch_encoder():
    return TorchEncoder(FastViT(small_sam(), "fp32"), CPU, "fp32")


def fitting(most):
    def double(batch):
        if len(batch) > most:
            raise torch.OutOfMemoryError
        return [2 * item for item in batch]

    return double


def test_batches_shrink_until_they_fit_and_lose_nothing(capsys):
    batcher = Batcher(8)
    assert list(batcher.map(fitting(3), range(7))) == [[0, 2, 4], [6, 8, 10], [12]]
    assert batcher.size == 3
    assert "Going on in batches of 3" in capsys.readouterr().err
    with pytest.raises(torch.OutOfMemoryError):
        list(batcher.map(fitting(0), range(7)))


def test_loading_keeps_its_order_and_stays_near():
    source = count()
    assert list(islice(prefetch(str, source, ahead=4), 3)) == ["0", "1", "2"]
    assert next(source) == 3 + 4


def test_a_batch_of_unlike_images_encodes_as_each_does_alone():
    encoder = torch_encoder()
    encoder.batcher.size = 2
    together = list(encoder.encode_all(IMAGES, load=lambda image: image))
    torch.testing.assert_close(together, [encoder(image).maps for image in IMAGES])


@pytest.mark.slow
def test_compiled_blocks_give_the_same_features():
    encoder = torch_encoder()
    expected = encoder(IMAGES[0]).maps
    encoder.compile()
    compiled_before = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    torch.testing.assert_close(encoder(IMAGES[0]).maps, expected, atol=1e-4, rtol=0)
    # One for windowed blocks and one for global ones.
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == compiled_before + 2


@pytest.mark.parametrize("void", [None, block(0, 0, 30, 40)])
def test_the_device_counts_as_the_host_does(void):
    masks = torch.rand(3, 4, *block().shape, generator=torch.Generator().manual_seed(0)) > 0.5
    shared = np.asfortranarray(corner(5))
    ground_truths = [shared, block(), shared]
    assert (
        count_on_device(masks, ground_truths, void) == count_on_host(masks, ground_truths, void)
    ).all()


def test_jobs_get_a_card_each_and_a_killed_one_gives_its_card_back(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,6")
    script = (
        "from samscope.core.gpus import *; print(claim_gpu(2, lambda: True), flush=True); input()"
    )

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)

    with start() as first, start() as second:
        cards = [job.stdout.readline() for job in (first, second)]
        assert sorted(cards) == ["3\n", "5\n"]
        with start() as third:
            first.kill()
            assert third.stdout.readline() == cards[0]


def test_without_a_card_no_job_waits_for_one(monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert claim_gpu(None, pytest.fail) is None and not capsys.readouterr().err
    assert (
        claim_gpu(2, pytest.fail) is None and "gpu=2, but finds 0 GPUs" in capsys.readouterr().err
    )


def test_a_card_that_torch_cannot_use_is_given_back(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr("time.sleep", pytest.fail)
    assert claim_gpu(None, can_use=lambda: False) is None
    assert claim_gpu(None, can_use=lambda: True) == "3"


def test_a_card_that_torch_cannot_use_is_named(tmp_path, monkeypatch, capsys):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 535.104'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto") == CPU
    assert "Tesla V100 with driver 535.104" in capsys.readouterr().err
    facts = {
        "is_available": True,
        "get_device_capability": (7, 0),
        "get_device_name": "V100",
        "get_arch_list": ["sm_75", "sm_120"],
    }
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    with pytest.raises(ValueError, match="V100 is too old .* Install a torch that fits"):
        resolve_device("cuda")
    facts["get_arch_list"].append("sm_70")
    assert resolve_device("auto").type == "cuda"


def test_a_failed_compilation_runs_uncompiled_and_says_so(monkeypatch, capsys):
    def broken(*arguments):
        raise RuntimeError("Failed to find C compiler.")

    encoder = torch_encoder()
    expected = encoder(IMAGES[0]).maps
    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    encoder.compile()
    torch.testing.assert_close(encoder(IMAGES[0]).maps, expected)
    assert (
        capsys.readouterr().err.count("uncompiled, since compiling it failed: Failed to find") == 1
    )


@pytest.mark.parametrize("setting", ["none", "ieee", "tf32"])
def test_exact_convolutions_work_beside_torchs_newer_settings(setting, monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", setting)
    before = torch.backends.cudnn.conv.fp32_precision
    with exact_fp32():
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == before


@pytest.mark.parametrize("missing", [None, "gcc", "Python.h"])
def test_tritons_kernels_are_avoided_where_they_cannot_be_built(missing, tmp_path, monkeypatch):
    for name in {"gcc", "Python.h"} - {missing}:
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    monkeypatch.setattr("samscope.models.devices._cuda_problem", lambda: None)
    overrides = SimpleNamespace(triton=SimpleNamespace(enabled=True))
    monkeypatch.setattr(torch.backends, "python_native", overrides, raising=False)
    assert resolve_device("cuda").type == "cuda"
    assert overrides.triton.enabled == (missing is None)
