"""The machine's NVIDIA GPUs, as the driver lists them, without torch."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path


def list_gpus() -> list[str]:
    """Return each GPU's name with its driver's version."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    if done.returncode:
        return []
    return [line.replace(", ", " with driver ") for line in done.stdout.splitlines()]


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES would name them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(index) for index in range(len(list_gpus()))]
    return list(takewhile(lambda gpu: gpu not in ("", "-1"), map(str.strip, visible.split(","))))


def claim_gpu(count: int | None, can_use: Callable[[], bool]) -> str | None:
    """Wait for one of the first `count` visible GPUs, and keep it until this process ends.

    Without a count, any of them will do. It becomes this process's only visible GPU, and is given
    back at once unless `can_use` then agrees. Return its name, or None if none is kept.
    """
    # The library imports this module on systems with no file locks too, and a bar's import is slow.
    from samscope.core.locks import open_lock_file, try_lock
    from samscope.core.messages import counted, warn

    gpus = visible_gpus()
    if count and len(gpus) < count:
        warn(f"The run was given gpu={count}, but finds {counted(len(gpus), 'GPU')}.")
    folder = Path(tempfile.gettempdir(), f"samscope-{os.getuid()}")
    locks = {gpu: open_lock_file(folder / f"gpu{gpu}.lock") for gpu in gpus[:count]}
    while locks:
        for gpu, descriptor in locks.items():
            if try_lock(descriptor):
                # CUDA reads this once, so torch can't be asked any earlier.
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                if can_use():
                    return gpu
                os.close(descriptor)
                return None
        time.sleep(1)
    return None


def can_build_triton_kernels() -> bool:
    """Check for what Triton needs to build a kernel's launcher: a C compiler and `Python.h`."""
    compilers = filter(None, [os.environ.get("CC"), "gcc", "clang"])
    header = Path(sysconfig.get_path("include", "posix_prefix"), "Python.h")
    return any(map(shutil.which, compilers)) and header.exists()
