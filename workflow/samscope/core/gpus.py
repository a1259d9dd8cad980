"""The machine's NVIDIA cards, as the driver lists them, without torch."""

import os
import shutil
import subprocess
from itertools import takewhile


def list_gpus() -> list[str]:
    """Each card's name with its driver's version."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return (
        []
        if done.returncode
        else [line.replace(", ", " with driver ") for line in done.stdout.splitlines()]
    )


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES would name them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(index) for index in range(len(list_gpus()))]
    return list(takewhile(lambda card: card not in ("", "-1"), map(str.strip, visible.split(","))))


def has_c_compiler() -> bool:
    """Triton needs one, both for `torch.compile` and for a few of torch's own CUDA kernels."""
    return any(map(shutil.which, filter(None, [os.environ.get("CC"), "gcc", "clang"])))
