"""From weights to the encoder or the decoder of their family."""

import json
from pathlib import Path

import safetensors.torch
import torch

from samscope.models.decoder import Decoder
from samscope.models.encoder import Encoder
from samscope.models.registry import FAMILIES, HUB_NAMES, Family
from samscope.models.tuned_files import with_remedy
from samscope.models.weights import Weights, find_weights


def find_sam_weights(name: str) -> Weights:
    return find_weights(name, HUB_NAMES.get(name, name))


def load_encoder(weights: Weights, device: torch.device, precision: str) -> Encoder:
    family = _family_of(weights)
    return family.encoder(family.load(weights), device, precision)


def load_decoder(weights: Weights, device: torch.device) -> Decoder:
    family = _family_of(weights)
    network = family.load(weights)
    state = safetensors.torch.load_file(weights.tuned) if weights.tuned else {}
    if weights.tuned_for:
        return with_remedy(family.decoder(network, device), state, weights.tuned_for)
    if state:
        network.prompt_encoder.load_state_dict(
            {name.removeprefix("prompt_encoder."): tensor for name, tensor in state.items()}
        )
    return family.decoder(network, device)


def _family_of(weights: Weights) -> Family:
    """Weights with no config.json beside them are the first SAM's."""
    path, model_type = Path(weights.path), None
    if path.name == "model.safetensors" and (config := path.with_name("config.json")).exists():
        model_type = json.loads(config.read_bytes()).get("model_type")
    return next(
        (each for each in FAMILIES.values() if model_type in each.model_types), FAMILIES["sam"]
    )
