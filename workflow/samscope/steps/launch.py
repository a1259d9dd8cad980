"""Runs one step: `python -P launch.py STEP --log FILE --settings JSON [--NAME PATH ...]`.

The flags and the keys of the JSON are the arguments of the step's `run` function.
"""

import argparse
import errno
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


def run_step(name: str, settings: dict[str, Any], flags: list[str]) -> None:
    run = importlib.import_module(f"samscope.steps.{name}").run
    parser = argparse.ArgumentParser(prog=name)
    for parameter in inspect.signature(run).parameters.values():
        if parameter.name not in settings:
            parser.add_argument(
                f"--{parameter.name.replace('_', '-')}",
                type=Path,
                nargs="*" if parameter.annotation == list[Path] else None,
                required=True,
            )
    run(**vars(parser.parse_args(flags)), **settings)


def peak_megabytes() -> int:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit // 10**6


def explain(error: Exception, step: str) -> str:
    from samscope.errors import InputError

    if isinstance(error, InputError):
        return f"samscope: {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"samscope: The disk filled up during {step}. Free some room, and run it again."
    return traceback.format_exc()


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("step")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--settings", type=json.loads, default={})
    parser.add_argument("--device")
    parser.add_argument("--cards", type=int, default=0)
    arguments, flags = parser.parse_known_args()

    expose_package()
    skip_sam_predictor()
    from samscope.locks import claim_card, mark_alive

    mark_alive()
    if arguments.device:
        arguments.settings["device"] = arguments.device
    if arguments.cards and arguments.device != "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = claim_card(arguments.cards)
    try:
        log = arguments.log.open("w", buffering=1, encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log):
            run_step(arguments.step, arguments.settings, flags)
            print(f"Peak memory: {peak_megabytes()} MB")
    except Exception as error:
        message = explain(error, arguments.step)
        with suppress(OSError), arguments.log.open("a", encoding="utf-8") as log:
            print(message, file=log)
        sys.exit(message)


if __name__ == "__main__":
    main()
