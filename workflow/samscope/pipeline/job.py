"""The program that runs one job: `python job.py MODULE:FUNCTION --settings JSON --input ...`.

It calls that function, the rule's step, with the rule's named files and settings. Then it records
what made the outputs.
"""

import argparse
import ctypes
import errno
import gc
import importlib.util
import inspect
import json
import resource
import shutil
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path

if __name__ == "__main__":
    # A conda env lacks samscope. Import this one package, whose parent may be all of site-packages.
    _init = Path(__file__).parents[1] / "__init__.py"
    _spec = importlib.util.spec_from_file_location("samscope", _init)
    assert _spec and _spec.loader
    sys.modules["samscope"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["samscope"])

from samscope.core.errors import SET_ASIDE, DamagedFileError, InputError
from samscope.core.file_io import set_aside
from samscope.core.gpus import claim_gpu
from samscope.core.locks import hold_shared_lock
from samscope.pipeline.provenance import record_provenance

# A run and each of its jobs hold this while they live.
RUN_LOCK = Path(".snakemake/samscope.lock")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NO_RETRY = "This job isn't tried again, since more memory or time wouldn't help."


def main() -> None:
    # Collecting garbage among the modules, as they load and unload, is a fifth of a short job.
    gc.disable()
    # Steps use only `segment_anything.modeling`. The rest imports torchvision, for 3 s a job.
    if spec := importlib.util.find_spec("segment_anything"):
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Otherwise glibc hands each large tensor back to the system, and faults in the next one.
    with suppress(OSError):
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL("libc.so.6").mallopt(option, 2_000_000_000)
    hold_shared_lock(RUN_LOCK)
    error = run_job(sys.argv[1:])
    gc.freeze()
    sys.exit(error)


def run_job(words: Sequence[str]) -> str | None:
    """Run the step that a command line names. If it fails, return the message for the user."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("step")
    parser.add_argument("--settings", type=json.loads, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--device")
    parser.add_argument("--gpus", help="take a free GPU out of this many, or out of all")
    for flag in ("--input", "--output"):
        parser.add_argument(flag, nargs="+", action="append", default=[], metavar=("NAME", "PATH"))
    options = parser.parse_args(words)
    try:
        options.log.parent.mkdir(parents=True, exist_ok=True)
        log = options.log.open("w", buffering=1, encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log):
            _call_step(options)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"Peak memory: {peak * (1 if sys.platform == 'darwin' else 1024) // 10**6} MB")
    except Exception as error:
        message = _handle_error(error, options.step.partition(":")[2])
        with suppress(OSError), options.log.open("a", encoding="utf-8") as log:
            print(message, *[_NO_RETRY] * isinstance(error, InputError), sep="\n", file=log)
        return message
    return None


def stopped_on_bad_input(log: str) -> bool:
    """Tell from a job's log whether it failed in a way that a retry can't mend."""
    return Path(log).exists() and Path(log).read_bytes().rstrip().endswith(_NO_RETRY.encode())


def _call_step(options: argparse.Namespace) -> None:
    """Call a step, which may return facts for its outputs' provenance.

    Each of its parameters takes a list of files, unless it is annotated as one `Path`.
    """
    module, name = options.step.split(":")
    step, settings = getattr(importlib.import_module(module), name), options.settings
    parameters = inspect.signature(step).parameters
    if options.device and "device" not in parameters:  # A user's class picks its device itself.
        _take_gpu(options, can_use=lambda: True)
    elif options.device:
        from samscope.models.devices import resolve_device, resolve_precision

        resolve = cache(partial(resolve_device, options.device))
        _take_gpu(options, can_use=lambda: resolve().type == "cuda")
        settings["device"] = (device := resolve()).type
        if "precision" in settings:
            settings["precision"] = resolve_precision(settings["precision"], device)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    inputs, outputs = _by_name(options.input), _by_name(options.output)
    for folder in filter(Path.is_dir, chain(*outputs.values())):
        shutil.rmtree(folder)  # Snakemake has done this, unless the command was pasted.
    single = [name for name, each in parameters.items() if each.annotation is Path]
    files = {name: x[0] if name in single else x for name, x in (inputs | outputs).items()}
    facts = step(**files, **settings) or {}
    facts |= {"precisions": [settings["precision"]]} if "precision" in settings else {}
    paths = chain(*inputs.values()), chain(*outputs.values())
    record_provenance(options.results, options.step, facts, *paths)


def _take_gpu(options: argparse.Namespace, can_use: Callable[[], bool]) -> None:
    if options.gpus and options.device != "cpu":
        claim_gpu(None if options.gpus == "all" else int(options.gpus), can_use)


def _by_name(flags: list[list[str]]) -> dict[str, list[Path]]:
    return {name: list(map(Path, paths)) for name, *paths in flags}


def _handle_error(error: Exception, step: str) -> str:
    """Set a damaged file aside, and return the message for the user."""
    if isinstance(error, DamagedFileError):
        set_aside(error.path)
        return f"samscope: {error}. {SET_ASIDE}"
    if isinstance(error, InputError):
        return f"samscope: {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"samscope: The disk filled up during {step}. Free some room, and run it again."
    return traceback.format_exc()


if __name__ == "__main__":
    main()
