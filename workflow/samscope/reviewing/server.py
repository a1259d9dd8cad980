"""The web server of `samscope review`, which only its own user on this machine can reach."""

import io
import logging
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import flask
import pandas as pd
from PIL import Image
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from samscope.core.errors import InputError
from samscope.core.file_io import remove_drafts
from samscope.core.messages import inform, warn
from samscope.core.paths import WORK_FOLDER
from samscope.render.html import render_template
from samscope.reviewing.review_queue import ConflictError, ReviewQueue
from samscope.segmenting.folder import SegmentFolder
from samscope.segmenting.migration import lock_folder, open_folder
from samscope.workspace import Workspace

_LOOPBACK = "127.0.0.1"
_LARGEST_SAMPLE, _MOST_SKIPS_SHOWN = 200, 100
# Exporting reads every mask, so it waits for a pause of this many seconds.
_PAUSE = 3


def serve(out: Path, port: int = 0, device: str = "auto") -> None:
    """Serve the page for a folder of `segment`, until Ctrl-C."""
    workspace = Workspace(out := out.expanduser(), device)
    open_folder(out)
    workspace.check()
    with lock_folder(out):
        folder = open_folder(out)  # Another command may have changed it until now.
        exporter, token = BackgroundExporter(folder), secrets.token_urlsafe(24)
        if exporter.is_behind or not (out / "skipped.csv").exists():
            inform("Bringing the exports up to date.")
            for name in ("masks", "marks"):
                remove_drafts(out / name)
            exporter.export()
        queue = ReviewQueue(folder, workspace, exporter.saving)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would show the token.
        server = make_server(_LOOPBACK, port, create_app(queue, exporter, token), threaded=True)
        address = f"http://{_LOOPBACK}:{server.port}/?token={token}"
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(f"Open {address}\nEach change is saved at once. Ctrl-C stops.", flush=True)
            server.serve_forever()
        queue.answerer.close()
        exporter.export()  # A mask file may also have been edited by hand.
        print(f"\nThe exports in {out} are up to date.")


class BackgroundExporter:
    """Derives the exports anew whenever the reviewer pauses.

    A file says that they are behind, so that the next review catches up after a kill.
    """

    def __init__(self, folder: SegmentFolder) -> None:
        self._folder, self._flag = folder, folder.files.out / WORK_FOLDER / "exports_are_behind"
        self._changes, self._flagging, self._exporting = 0, threading.Lock(), threading.Lock()
        self._pause: float = _PAUSE
        self._timer = threading.Timer(0, self.export)

    @property
    def is_behind(self) -> bool:
        return self._flag.exists()

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Note that a mask is being saved, and export once the changes pause."""
        with self._flagging:
            self._changes += 1
            self._flag.touch()
            yield
        self._timer.cancel()
        self._timer = threading.Timer(self._pause, self._export_or_warn)
        self._timer.daemon = True
        self._timer.start()

    def export(self) -> None:
        """Paint the mask files that are behind their marks, and write every export."""
        with self._exporting:
            with self._flagging:
                changes, start = self._changes, time.monotonic()
            self._folder.export()
            # In a large folder, exporting after each pause would slow the clicks.
            self._pause = max(_PAUSE, 3 * (time.monotonic() - start))
            with self._flagging:
                if changes == self._changes:
                    self._flag.unlink(missing_ok=True)

    def _export_or_warn(self) -> None:
        try:
            if self.is_behind:
                self.export()
        except (InputError, OSError) as error:
            warn(f"Your changes are saved, but the exports couldn't be made anew: {error}")


def create_app(queue: ReviewQueue, exporter: BackgroundExporter, token: str) -> flask.Flask:
    """Build the application. No address names a file, so it can serve none but the run's own."""
    app, request = flask.Flask(__name__, static_folder=None), flask.request
    # Another site's name may point at this machine. Any port is allowed, for SSH's forwarding.
    app.config |= {"TRUSTED_HOSTS": [_LOOPBACK, "localhost"], "MAX_CONTENT_LENGTH": 2**20}
    mask = f"<int(max={len(queue) - 1}):position>"
    _protect(app, token)

    @app.get("/")
    def page() -> str:
        out = queue.folder.files.out
        skipped = pd.read_csv(out / "skipped.csv", dtype=str, keep_default_na=False)
        return render_template(
            Path(__file__).with_name("page.html.jinja"),
            name=out.resolve().name,
            nonce=flask.g.nonce,
            skipped=skipped.head(_MOST_SKIPS_SHOWN).to_dict("records"),
            skipped_count=len(skipped),
        )

    @app.get("/list")
    def listing() -> Any:
        return {"progress": queue.progress(), "rows": queue.listed()}

    @app.get("/progress")
    def progress() -> Any:
        since = request.args.get("since", 0, int)
        return queue.progress(since) | {"is_exported": not exporter.is_behind}

    @app.get(f"/masks/{mask}")
    def show(position: int) -> Any:
        ahead = [each for each in request.args.getlist("ahead", int) if 0 <= each < len(queue)]
        return queue.show(position, ahead)

    @app.get(f"/masks/{mask}/state")
    def state(position: int) -> Any:
        return {"is_ready": queue.is_ready(position)}

    @app.get(f"/masks/{mask}/photo")
    def photo(position: int) -> flask.Response:
        pixels = queue.photo(position)
        Image.fromarray(pixels).save(content := io.BytesIO(), "png", compress_level=1)
        return flask.Response(content.getvalue(), mimetype="image/png")

    @app.post(f"/masks/{mask}")
    def change(position: int) -> Any:
        return _with_body(lambda **body: queue.change(position, **body))

    @app.post("/spot_check")
    def spot_check() -> Any:
        _with_body(lambda size: queue.start_spot_check(min(max(int(size), 1), _LARGEST_SAMPLE)))
        return {}

    return app


def _protect(app: flask.Flask, token: str) -> None:
    """Admit only requests from our own page, and answer every error with its message."""
    request = flask.request

    @app.before_request
    def admit() -> None:
        flask.g.nonce = secrets.token_urlsafe(16)
        own = f"http://{request.host}"
        if request.headers.get("Origin", own if request.method == "GET" else "") != own:
            flask.abort(403, "The request came from another page.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            flask.abort(403, "Open the address that `samscope review` printed, with its token.")

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = (
            f"default-src 'none'; script-src 'nonce-{flask.g.get('nonce')}'; connect-src 'self'; "
            "style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
        )
        response.headers["Cache-Control"] = "no-store"
        response.headers["Referrer-Policy"] = "same-origin"
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 409 if isinstance(error, ConflictError) else 422

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict[str, str | None], int]:
        return {"error": error.description}, error.code or 500


def _with_body(function: Callable[..., Any]) -> Any:
    """Call a function with the fields of the request's JSON."""
    try:
        return function(**flask.request.get_json())
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise InputError(f"The request can't be understood: {error}") from error
