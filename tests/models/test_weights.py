"""Finding weights on the hub, which a mock plays here."""

import shutil
from unittest.mock import MagicMock

import huggingface_hub
import pytest
import safetensors.torch
import torch
from huggingface_hub import errors

from samscope.core.errors import InputError
from samscope.models.finetuned import save_prompt_encoder
from samscope.models.weights import find_weights

FIRST, SECOND = "a" * 40, "b" * 40


def refusal(kind):
    return kind("403 Client Error.\n\nMore.", response=MagicMock(headers={}))


class Hub:
    """One repository with two commits. Each file of `failures` raises its error instead."""

    def __init__(self, cache):
        self.snapshots = cache / "models--some--model" / "snapshots"
        self.main, self.failures = FIRST, {}
        for index, commit in enumerate([FIRST, SECOND]):
            (self.snapshots / commit).mkdir(parents=True)
            state = {"weight": torch.tensor([index])}
            safetensors.torch.save_file(state, self.snapshots / commit / "model.safetensors")

    def download(self, source, name, revision):
        if name in self.failures:
            raise self.failures[name]
        if not (folder := self.snapshots / (revision or self.main)).exists():
            raise refusal(errors.RevisionNotFoundError)
        return str(folder / name)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    return mock


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (errors.GatedRepoError, "gated: accept its terms"),
        (errors.RepositoryNotFoundError, "no such model"),
        (errors.RevisionNotFoundError, "no revision 'v2'"),
        (errors.RemoteEntryNotFoundError, "has no model.safetensors"),
    ],
)
def test_the_hubs_refusals_are_explained(hub, kind, message):
    hub.failures["model.safetensors"] = refusal(kind)
    with pytest.raises(InputError, match=message):
        find_weights("model", "some/model", "v2")


def test_a_network_failure_is_not_taken_for_a_model_with_no_config(hub):
    hub.failures["config.json"] = refusal(errors.RemoteEntryNotFoundError)
    assert find_weights("model", "some/model").commit == FIRST
    hub.failures["config.json"] = errors.LocalEntryNotFoundError("No connection.")
    with pytest.raises(InputError, match="hub can't be reached"):
        find_weights("model", "some/model")
    # The hub's client notes a missing file like this, and then no connection is needed.
    (known_missing := hub.snapshots.with_name(".no_exist") / FIRST).mkdir(parents=True)
    (known_missing / "config.json").touch()
    assert find_weights("model", "some/model").commit == FIRST


def test_a_tuned_model_finds_its_base_after_the_hubs_main_has_moved(hub, tmp_path):
    base, tuned = find_weights("model", "some/model"), tmp_path / "tuned.safetensors"
    save_prompt_encoder(tuned, torch.nn.Linear(1, 1), base, "")
    hub.main = SECOND
    found = find_weights("model", str(tuned))
    assert (found.sha256, found.commit, found.revision) == (base.sha256, FIRST, None)

    # A hub that rewrites its history may still serve the same weights, or only others.
    shutil.move(hub.snapshots / FIRST, hub.snapshots / ("c" * 40))
    with pytest.raises(InputError, match="tuned on other weights"):
        find_weights("model", str(tuned))
    hub.main = "c" * 40
    assert find_weights("model", str(tuned)).sha256 == base.sha256
