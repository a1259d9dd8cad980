"""The program that runs one job: `python -P launch.py --log FILE --call JSON [--NAME PATH ...]`.

The call names a step and its settings, and the other flags give its files. Importing libraries
takes longer than most jobs' work. So a local run of many jobs starts a fork server, which imports
them once and runs each job in a process of its own.
"""

import argparse
import atexit
import errno
import gc
import importlib.util
import inspect
import json
import os
import resource
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    # Make this one package importable. Its parent folder may be all of site-packages.
    _spec = importlib.util.spec_from_file_location(
        "samscope", Path(__file__).parents[1] / "__init__.py"
    )
    assert _spec and _spec.loader
    sys.modules["samscope"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["samscope"])

from samscope.core.errors import SET_ASIDE, DamagedFileError, InputError
from samscope.core.file_io import set_aside
from samscope.core.gpus import visible_gpus
from samscope.core.locks import hold_shared_lock, open_lock_file, try_lock

# A run and each of its jobs hold this while they live.
RUN_LOCK = Path(".snakemake/samscope.lock")
# Otherwise glibc hands each large tensor back to the system, and faults in the next one.
KEEP_HEAP = {"MALLOC_MMAP_THRESHOLD_": "2000000000", "MALLOC_TRIM_THRESHOLD_": "2000000000"}

_SERVER_VARIABLE = "SAMSCOPE_FORK_SERVER"
_DATA_LIBRARIES = "pandas pyarrow.parquet cv2 scipy.stats sklearn.ensemble matplotlib.figure"
# Our own package must come before torch, and every optimiser imports the last.
_MODEL_LIBRARIES = "samscope.models torch torch._dynamo"


def main() -> None:
    # Collecting garbage among the modules, as they load and unload, is a fifth of a short job.
    gc.disable()
    # Steps use only `segment_anything.modeling`. The rest imports torchvision, for 3 s a job.
    if spec := importlib.util.find_spec("segment_anything"):
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (words := sys.argv[1:])[0] == "--serve":
        return _serve(libraries=words[1:])

    hold_shared_lock(RUN_LOCK)
    options, _ = _parse(words)
    gpu = None
    if options.gpus and options.device != "cpu":
        gpu = claim_gpu(None if options.gpus == "all" else int(options.gpus))
    if gpu:  # CUDA doesn't survive a fork, so this job keeps away from the server.
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    error = run_job(words) if gpu else _run_on_server(words)
    gc.freeze()
    sys.exit(error)


def run_job(words: Sequence[str]) -> str | None:
    """Run the step that a command line names. If it fails, return the message for the user."""
    options, file_flags = _parse(words)
    if options.device:
        options.call["settings"]["device"] = options.device
        importlib.import_module("samscope.models")  # It must come before torch.
    try:
        log = options.log.open("w", buffering=1, encoding="utf-8")
        with log, redirect_stdout(log), redirect_stderr(log):
            _call_step(**options.call, file_flags=file_flags)
            print(f"Peak memory: {_peak_megabytes()} MB")
    except Exception as error:
        message = _handle_error(error, options.call["address"].partition(":")[2])
        with suppress(OSError), options.log.open("a", encoding="utf-8") as log:
            print(message, file=log)
        return message
    return None


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--call", type=json.loads, required=True)
    parser.add_argument("--device")
    parser.add_argument("--gpus")
    return parser.parse_known_args(words)


def _call_step(address: str, code: str, settings: dict[str, Any], file_flags: list[str]) -> None:
    """Call a step. Each parameter takes a list of files, unless it is annotated as one `Path`."""
    module, name = address.split(":")
    step = getattr(importlib.import_module(module), name)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    parameters = inspect.signature(step).parameters
    parser = argparse.ArgumentParser(prog=name, allow_abbrev=False)
    for flag in (each for each in file_flags if each.startswith("--")):
        is_one = flag[2:] in parameters and parameters[flag[2:]].annotation is Path
        parser.add_argument(flag, type=Path, nargs=None if is_one else "*")
    if "code" in parameters:
        settings = settings | {"code": code}
    step(**vars(parser.parse_args(file_flags)), **settings)


def _peak_megabytes() -> int:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit // 10**6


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


def claim_gpu(count: int | None) -> str | None:
    """Wait for one of the first `count` visible GPUs, and keep it until this process ends.

    Without a count, any of them will do. Return its name, or None if the machine has no GPU.
    """
    gpus = visible_gpus()
    if count and len(gpus) < count:
        from samscope.core.messages import counted, warn  # Its import would slow every job.

        warn(f"The run was given gpu={count}, but finds {counted(len(gpus), 'GPU')}.")
    folder = Path(tempfile.gettempdir(), f"samscope-{os.getuid()}")
    locks = {gpu: open_lock_file(folder / f"gpu{gpu}.lock") for gpu in gpus[:count]}
    while locks:
        for gpu, descriptor in locks.items():
            if try_lock(descriptor):
                return gpu
        time.sleep(1)
    return None


def start_fork_server(with_torch: bool) -> None:
    """Start a server for the jobs that this process launches. It ends when this process does."""
    if sys.platform != "linux":  # Elsewhere, the system's own libraries don't survive a fork.
        return
    folder = tempfile.mkdtemp(prefix="samscope-")  # Only this user can enter it.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    libraries = f"{_DATA_LIBRARIES} {_MODEL_LIBRARIES if with_torch else ''}".split()
    # A pool of threads wouldn't survive a fork either.
    threads = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    # If the folder's path is too long for a socket, each job does its own imports.
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/jobs")
        listener.listen(socket.SOMAXCONN)  # The first jobs queue here while the server imports.
        command = [sys.executable, "-P", __file__, "--serve", *libraries]
        environment = os.environ | KEEP_HEAP | threads
        server = subprocess.Popen(command, stdin=listener.fileno(), env=environment)
        atexit.register(server.wait)  # So that `time` counts the jobs. The last is called first.
        atexit.register(server.kill)
        os.environ[_SERVER_VARIABLE] = address


def _run_on_server(words: Sequence[str]) -> str | None:
    """Do what `run_job` does, on the fork server if there is one."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[_SERVER_VARIABLE])
        except (KeyError, OSError):
            return run_job(words)
        connection.sendall(json.dumps([words, dict(os.environ)]).encode() + b"\n")
        with suppress(OSError, ValueError):
            return json.loads(connection.makefile().readline())
    return "samscope: The job's process was killed, perhaps because memory ran out."


class _ForkServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = sys.maxsize  # Snakemake decides how many jobs run at once.
    parent = os.getppid()

    def service_actions(self) -> None:
        super().service_actions()
        if os.getppid() != self.parent:  # The run was killed.
            os._exit(0)


class _ForkedJob(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        words, environment = json.loads(self.rfile.readline())
        threading.Thread(target=self._end_with_client, daemon=True).start()
        os.environ.update(environment)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(int(environment["OMP_NUM_THREADS"]))
        self.wfile.write(json.dumps(run_job(words)).encode() + b"\n")

    def _end_with_client(self) -> None:
        with suppress(OSError):
            self.connection.recv(1)
        os._exit(1)


def _serve(libraries: Sequence[str]) -> None:
    """Import the libraries, and then run each job that arrives on the socket at standard input."""
    server = _ForkServer("", _ForkedJob, bind_and_activate=False)
    server.socket = socket.socket(fileno=sys.stdin.fileno())
    with suppress(KeyboardInterrupt):
        for name in libraries:
            with suppress(ImportError):  # The job that needs it reports this.
                importlib.import_module(name)
        server.serve_forever()


if __name__ == "__main__":
    main()
