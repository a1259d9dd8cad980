"""Randomness that depends on what it is for, never on the order of work."""

import hashlib
import json

import numpy as np


def stable_hash(*parts: str | int) -> int:
    """Hash values to a 64-bit number that is the same in every process."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8])


def derive_rng(
    seed: int, dataset: str, image: str, object_name: str, purpose: str
) -> np.random.Generator:
    """Return a random generator for one purpose on one object, whatever else the run draws."""
    return np.random.default_rng(stable_hash(seed, dataset, image, object_name, purpose))
