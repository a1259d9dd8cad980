"""The CPU back end: its results, its cache of converted models, and its settings."""

import errno
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from samscope.core.errors import InputError
from samscope.models import openvino_encoder
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.encoder import TorchEncoder
from samscope.models.openvino_encoder import CACHE_VARIABLE, OpenVinoEncoder, converted_folder
from samscope.models.predictor import find_sam_weights, load_encoder
from samscope.models.vit import FastViT
from support.layouts import noise
from support.networks import small_sam

CPU = torch.device("cpu")
IMAGE = noise(shape=(100, 300))


@pytest.fixture(scope="module")
def weights(small_sam_path):
    return find_sam_weights(str(small_sam_path))


@pytest.fixture(scope="module")
def expected(weights):
    return load_encoder(weights, CPU, "fp32")(IMAGE).maps


@pytest.fixture
def own_copy(weights, expected, tmp_path, monkeypatch):
    """The converted model, in a cache that a test may spoil."""
    shared = converted_folder(weights)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    return shutil.copytree(shared, converted_folder(weights))


def test_it_gives_torchs_embedding_and_middle_blocks(weights):
    ours = load_encoder(weights, CPU, "fp32", blocks=[0])(IMAGE).maps
    on_torch = TorchEncoder(FastViT(small_sam(), "fp32"), CPU, "fp32", blocks=[0])(IMAGE).maps
    assert {name: maps.shape for name, maps in ours.items()} == {
        "embedding": (32, 64, 64),
        "block_0": (16, 64, 64),
    }
    torch.testing.assert_close(ours["embedding"], on_torch["embedding"], atol=1e-4, rtol=0)
    # A block is stored in 16 bits, so the two may round to neighbouring values.
    torch.testing.assert_close(ours["block_0"], on_torch["block_0"], atol=1e-4, rtol=2**-10)
    with pytest.raises(InputError, match="blocks 0 to 1, but no block 2"):
        load_encoder(weights, CPU, "fp32", blocks=[2])


def test_a_converted_model_needs_no_network(weights, expected, capsys):
    encode = OpenVinoEncoder(weights, pytest.fail, "fp32", stretches=False)
    torch.testing.assert_close(encode(IMAGE).maps, expected)
    assert "Converting" not in capsys.readouterr().err


def test_one_images_embedding_outlasts_the_next(weights, expected):
    first, _ = load_encoder(weights, CPU, "fp32").encode_all([IMAGE, noise(1)], lambda each: each)
    torch.testing.assert_close(first, expected)


@pytest.mark.parametrize("damage", ["a changed byte", "a cut graph", "no checksums"])
def test_damage_is_noticed(own_copy, damage):
    assert openvino_encoder._is_intact(own_copy)
    if damage == "a changed byte":
        content = bytearray((own_copy / "encoder.bin").read_bytes())
        content[len(content) // 2] ^= 1
        (own_copy / "encoder.bin").write_bytes(content)
    elif damage == "a cut graph":
        (own_copy / "encoder.xml").write_bytes((own_copy / "encoder.xml").read_bytes()[:999])
    else:
        (own_copy / "checksums.txt").unlink()
    assert not openvino_encoder._is_intact(own_copy)


def test_two_jobs_repair_a_model_once_and_clear_a_killed_jobs_draft(
    weights, expected, own_copy, capsys
):
    (own_copy / "encoder.bin").write_bytes(b"cut")
    (draft := own_copy.with_name(f".{own_copy.name}.draft-killed")).mkdir()
    together = threading.Barrier(2)

    def job(_):
        together.wait()
        return load_encoder(weights, CPU, "fp32")(IMAGE).maps

    with ThreadPoolExecutor(2) as pool:
        torch.testing.assert_close(list(pool.map(job, range(2))), [expected, expected])
    assert capsys.readouterr().err.count("again, since its converted copy is damaged") == 1
    assert not draft.exists()


def test_a_model_that_openvino_gets_wrong_is_refused(weights, own_copy, monkeypatch):
    monkeypatch.setattr(OpenVinoEncoder, "_encode", lambda *_: {"embedding": torch.zeros(1)})
    load_encoder(weights, CPU, "fp32")  # It has passed on this CPU, so it isn't checked again.
    monkeypatch.setattr(openvino_encoder, "cpu_name", lambda: "another CPU")
    with pytest.raises(InputError, match="fp32 embedding from .* is 100.0% off torch's"):
        load_encoder(weights, CPU, "fp32")


def test_a_cache_that_cannot_be_written_is_explained(weights, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "file"))
    with pytest.raises(InputError, match="Set SAMSCOPE_CACHE to a folder"):
        load_encoder(weights, CPU, "fp32")


def test_a_read_only_cache_is_used(weights, expected, own_copy, monkeypatch):
    def refuse(*_, **__):  # Permissions wouldn't stop root.
        raise OSError(errno.EROFS, "Read-only file system")

    for record in own_copy.glob("passed*"):
        record.unlink()
    monkeypatch.setattr("samscope.core.locks.open_lock_file", refuse)
    monkeypatch.setattr("pathlib.Path.touch", refuse)
    torch.testing.assert_close(load_encoder(weights, CPU, "fp32")(IMAGE).maps, expected)


def test_two_threads_can_embed_with_one_model(weights):
    encode, images = load_encoder(weights, CPU, "fp32"), [IMAGE, noise(1)] * 2
    with ThreadPoolExecutor(2) as pool:
        together = [features.maps for features in pool.map(encode, images)]
    torch.testing.assert_close(together, [encode(image).maps for image in images])


def test_it_keeps_to_torchs_threads_and_pins_no_core(weights, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    compiled = load_encoder(weights, CPU, "fp32")._compiled
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1
    assert not compiled.get_property("ENABLE_CPU_PINNING")


def test_precisions_never_share_cached_embeddings(weights, tmp_path):
    caches = [EmbeddingCache(tmp_path, weights, CPU, precision) for precision in ("fp32", "bf16")]
    assert [cache.encode_missing({"a": lambda: IMAGE}, "") for cache in caches * 2] == [1, 1, 0, 0]
    assert [each.load("a")["embedding"].dtype for each in caches] == [torch.float32, torch.float16]


# A mock takes the place of the package that sends the reports, so nothing can be sent.
_WITH_MOCK_TELEMETRY = """
import sys
from unittest.mock import MagicMock

sys.modules["openvino_telemetry.backend"] = MagicMock()
Telemetry = MagicMock()
Telemetry.return_value.send_event = lambda *event: print("reported", event)
"""


@pytest.mark.parametrize(
    ("script", "reports"),
    [
        ("import openvino", True),
        (
            "import torch; from samscope.models.openvino_encoder import convert_to_graph; "
            "convert_to_graph(torch.nn.ReLU())",
            False,
        ),
    ],
    ids=["left to itself", "through samscope"],
)
def test_telemetry_is_off(tmp_path, monkeypatch, script, reports):
    (tmp_path / "openvino_telemetry.py").write_text(_WITH_MOCK_TELEMETRY)
    # Python looks in the working folder first, so it finds the mock and never the real package.
    command = [sys.executable, "-c", script]
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("reported" in done.stdout) == reports
