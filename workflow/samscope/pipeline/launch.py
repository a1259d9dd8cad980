"""Runs one step: `python -P launch.py --log FILE --call JSON [--NAME PATH ...]`.

The call names a function and its settings. The other flags give its files.
"""

import argparse
import errno
import gc
import importlib.util
import inspect
import json
import os
import resource
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any


def expose_package() -> None:
    """Make this one package importable. Its parent folder may be all of site-packages."""
    spec = importlib.util.spec_from_file_location(
        "samscope", Path(__file__).parents[1] / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    sys.modules["samscope"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def skip_sam_predictor() -> None:
    """Steps use only `segment_anything.modeling`. The rest imports torchvision, for 3 s a job."""
    if spec := importlib.util.find_spec("segment_anything"):
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)


def run_step(address: str, code: str, settings: dict[str, Any], flags: list[str]) -> None:
    """A parameter takes a list of files unless it is a `Path`. One named `code` takes that hash."""
    module, name = address.split(":")
    step = getattr(importlib.import_module(module), name)
    gc.freeze()
    gc.enable()
    parameters = inspect.signature(step).parameters
    parser = argparse.ArgumentParser(prog=name, allow_abbrev=False)
    for flag in (each for each in flags if each.startswith("--")):
        is_one = flag[2:] in parameters and parameters[flag[2:]].annotation is Path
        parser.add_argument(flag, type=Path, nargs=None if is_one else "*")
    step(
        **vars(parser.parse_args(flags)),
        **settings,
        **({"code": code} if "code" in parameters else {}),
    )


def peak_megabytes() -> int:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit // 10**6


def handle(error: Exception, step: str) -> str:
    """Do what can be done about it, and give the message for the user."""
    from samscope.core.errors import SET_ASIDE, DamagedFileError, InputError
    from samscope.core.file_io import set_aside

    if isinstance(error, DamagedFileError):
        set_aside(error.path)
        return f"samscope: {error}. {SET_ASIDE}"
    if isinstance(error, InputError):
        return f"samscope: {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"samscope: The disk filled up during {step}. Free some room, and run it again."
    return traceback.format_exc()


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--call", type=json.loads, required=True)
    parser.add_argument("--device")
    parser.add_argument("--cards")
    arguments, flags = parser.parse_known_args()

    # Collecting garbage among the modules, as they load and unload, is a fifth of a short job.
    gc.disable()
    expose_package()
    skip_sam_predictor()
    from samscope.pipeline.run_lock import claim_gpu, mark_alive

    mark_alive()
    if arguments.device:
        arguments.call["settings"]["device"] = arguments.device
        importlib.import_module("samscope.models")  # It must come before torch.
    if arguments.cards and arguments.device != "cpu":
        count = None if arguments.cards == "all" else int(arguments.cards)
        if card := claim_gpu(count):
            os.environ["CUDA_VISIBLE_DEVICES"] = card
    try:
        log = arguments.log.open("w", buffering=1, encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log):
            run_step(**arguments.call, flags=flags)
            print(f"Peak memory: {peak_megabytes()} MB")
    except Exception as error:
        message = handle(error, arguments.call["address"].partition(":")[2])
        with suppress(OSError), arguments.log.open("a", encoding="utf-8") as log:
            print(message, file=log)
        sys.exit(message)


if __name__ == "__main__":
    main()
    gc.freeze()
