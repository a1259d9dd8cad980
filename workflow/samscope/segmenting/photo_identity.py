"""Giving each photo its own marks, whatever has been renamed, swapped or replaced since."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from samscope.core.errors import UnusableFileError
from samscope.core.images import digest_pixels
from samscope.core.messages import counted, inform, track, warn
from samscope.core.paths import SET_ASIDE_FOLDER
from samscope.datasets.unlabelled import UnlabelledImage
from samscope.segmenting.inference import Settings
from samscope.segmenting.marks import MaskFileError, read_marks, write_marks
from samscope.segmenting.mask_files import MaskFiles, set_aside

# Marks wait in this folder of marks/ while they change names, and the next run finds them there.
_MOVING = ".moving"


class StoredMarks(NamedTuple):
    """What a file of marks says of its photo and its mask file.

    `name` is its path within marks/, or None if it has been set aside.
    """

    path: Path
    name: str | None
    photo: str
    pixels: str
    file: str | None
    has_users_work: bool


def stored_marks(files: MaskFiles) -> Iterator[StoredMarks]:
    """Describe the marks in a folder, and then those that were set aside with their photos gone."""
    in_use = files.out / "marks"
    for folder in (in_use, files.out / SET_ASIDE_FOLDER / "marks"):
        for path in sorted(folder.rglob("[!.]*.js*n")):
            with suppress(MaskFileError, IsADirectoryError):
                marks = read_marks(path)
                name = path.relative_to(folder).as_posix() if folder == in_use else None
                is_edited = bool(name and files.file_digest(name) not in (None, marks.file))
                if name or marks.file is None:
                    has_work = marks.has_users_work or is_edited
                    yield StoredMarks(path, name, marks.photo, marks.pixels, marks.file, has_work)


def digest_photos(files: MaskFiles, images: Sequence[UnlabelledImage]) -> dict[str, str]:
    """Return the digest of each photo that can be read, by its name."""
    digests = {}
    for image in track(images, "recognise photos"):
        with suppress(OSError):
            digests[image.name] = files.digest(image.photo)
    return digests


def follow_photos(
    files: MaskFiles,
    stored: Sequence[StoredMarks],
    root: Path,
    digests: dict[str, str],
    settings: Settings,
) -> None:
    """Move marks to their photos' present names. Set aside those whose names other photos have."""
    by_path = {each.path: each for each in stored}
    at = {name: by_path.get(files.marks_path(name)) for name in digests}
    owners = _owners(stored, at, root, digests, settings)
    moves = {name: each for name, each in owners.items() if each != at[name]}
    known_files = {each.file for each in stored}
    with_file = {
        name
        for name, each in moves.items()
        if _has_moved_too(files, each, name, at[name], known_files)
    }
    waiting = {name: _take(files, each, name in with_file) for name, each in moves.items()}
    for name in digests:
        if name in moves or (at[name] and name not in owners):
            make_way(files, name, keeps_file=name in with_file)
    for name, path in waiting.items():
        files.marks_path(name).parent.mkdir(parents=True, exist_ok=True)
        path.replace(files.marks_path(name))
    with suppress(OSError):
        (files.out / "marks" / _MOVING).rmdir()
    if moves:
        inform(f"The masks of {counted(len(moves), 'photo')} follow to new names, as {min(moves)}.")


def make_way(files: MaskFiles, name: str, keeps_file: bool = False) -> None:
    """Free a name of another photo's marks and mask file. Any work in them is set aside."""
    paths = [files.marks_path(name), *([] if keeps_file else [files.path(name)])]
    try:
        marks = read_marks(paths[0]) if keeps_file else files.read(name)
        if has_work := marks.has_users_work:  # With no file, they return when their photo does.
            files.write(name, replace(marks, file=None))
    except (MaskFileError, FileNotFoundError):
        has_work = True
    paths = [path for path in paths if path.exists()]
    if not has_work:
        for path in reversed(paths):
            path.unlink()
    elif places := [str(set_aside(files.out, path)) for path in reversed(paths)]:
        warn(
            f"{name} isn't the photo that its masks were made for, so it gets new ones. Your work "
            f"on the earlier photo is set aside as {' and '.join(places)}."
        )


def _owners(
    stored: Sequence[StoredMarks],
    at: dict[str, StoredMarks | None],
    root: Path,
    digests: dict[str, str],
    settings: Settings,
) -> dict[str, StoredMarks]:
    """Find each photo's marks. Copies of one photo keep the marks that are under their names."""
    owners = {name: each for name, each in at.items() if each and each.photo in ("", digests[name])}
    taken, by_photo = set(owners.values()), defaultdict(list)
    for each in sorted(stored, key=lambda each: not each.has_users_work):
        if each not in taken:
            by_photo[each.photo].append(each)
    for name, digest in digests.items():
        if name not in owners and by_photo[digest]:
            owners[name] = by_photo[digest].pop(0)
    # A photo whose tags were edited, or that was converted without loss, has the same pixels.
    left = (each for alike in by_photo.values() for each in alike)
    by_pixels = {each.pixels: each for each in left if each.has_users_work and each.pixels}
    for name in digests:
        if by_pixels and name not in owners:
            with suppress(UnusableFileError, KeyError):
                owners[name] = by_pixels.pop(digest_pixels(settings.read_photo(root / name)))
    return owners


def _has_moved_too(
    files: MaskFiles,
    moving: StoredMarks,
    name: str,
    in_the_way: StoredMarks | None,
    known_files: set[str | None],
) -> bool:
    """Tell whether the user has already given a mask file its photo's new name."""
    there = files.file_digest(name)
    if not (there and moving.name and moving.file) or (in_the_way and there == in_the_way.file):
        return False
    if (own := files.file_digest(moving.name)) is None:
        return there == moving.file or not in_the_way
    return there == moving.file or (own != moving.file and own in known_files)


def _take(files: MaskFiles, moving: StoredMarks, has_moved_too: bool) -> Path:
    """Take marks from their name, with any edit to their mask file, and return where they wait."""
    if moving.name and not has_moved_too and files.path(moving.name).exists():
        try:
            files.remove_file(moving.name, files.read(moving.name))
        except MaskFileError as error:
            write_marks(moving.path, replace(read_marks(moving.path), file=None))
            place = set_aside(files.out, files.path(moving.name))
            warn(f"{error}. Its photo has a new name, so the file is set aside as {place}.")
    place = files.marks_path(f"{_MOVING}/{uuid.uuid4().hex}")
    place.parent.mkdir(parents=True, exist_ok=True)
    return moving.path.replace(place)
