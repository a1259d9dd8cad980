"""Putting an audit's files in its folder, without ever replacing a file of the user's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samscope.core.errors import DamagedFileError, InputError
from samscope.core.file_io import read_json, write_json
from samscope.core.hashing import digest_file
from samscope.core.messages import inform
from samscope.core.paths import AUDIT_OUTPUTS, AUDIT_RECORD, SET_ASIDE_FOLDER, WORK_FOLDER

_REPORT_TITLE = b"<title>SAM audit: "


def digest_outputs(folder: Path) -> dict[str, str]:
    """Return the digest of each of an audit's files that a folder holds."""
    return {name: digest_file(folder / name) for name in AUDIT_OUTPUTS if (folder / name).is_file()}


def check_outputs(out: Path) -> list[Path]:
    """Refuse a folder in which an output would replace a file that no audit wrote as it is.

    If the folder has an audit's report but no record, nothing shows whether its files were edited.
    They are returned, to be set aside.
    """
    written, present = _recorded_digests(out), digest_outputs(out)
    is_in_doubt = not written and _has_report(out)
    in_doubt = []
    for path in (out / name for name in AUDIT_OUTPUTS if os.path.lexists(out / name)):
        if path.is_file() and (present[path.name] in written or not path.stat().st_size):
            continue
        if not (is_in_doubt and path.is_file()):
            raise InputError(
                f"--out: {path} isn't as an audit wrote it, and would be lost. Move it, or name "
                "another folder."
            )
        in_doubt.append(path)
    return in_doubt


@contextmanager
def replacing_outputs(out: Path) -> Iterator[Path]:
    """Yield a folder in which to write an audit's files, and then move them into `out`."""
    drafts = out / WORK_FOLDER / "outputs"
    yield drafts
    new = digest_outputs(drafts)
    # This is checked again, since the user may have saved a file during a long run.
    for path in check_outputs(out):
        if (digest := digest_file(path)) != new[path.name]:
            kept = out / SET_ASIDE_FOLDER / f"{path.stem}.{digest[:8]}{path.suffix}"
            kept.parent.mkdir(exist_ok=True)
            path.replace(kept)
            inform(f"The earlier {path.name} is kept as {kept}, in case you edited it.")
    # The record names both the old files and the new, since a kill may leave some of each.
    digests = {*digest_outputs(out).values(), *new.values()}
    write_json(out / AUDIT_RECORD, {"digests": sorted(digests)})
    for name in AUDIT_OUTPUTS:
        (drafts / name).replace(out / name)


def _recorded_digests(out: Path) -> list[str]:
    with suppress(DamagedFileError):
        return list(read_json(out / AUDIT_RECORD).get("digests", ()))
    return []


def _has_report(out: Path) -> bool:
    with suppress(OSError), (out / "report.html").open("rb") as file:
        return _REPORT_TITLE in file.read(1000)
    return False
