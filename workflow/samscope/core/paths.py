"""Paths and file names: where the project's files are, and which of a user's files are read."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries a copy of the checkout's layout inside the package.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parents[1]

USUAL_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
# BigTIFF, and the other still images that Pillow decodes by itself.
_RARER_IMAGE_SUFFIXES = """.apng .avif .avifs .blp .btf .bw .cur .dcx .dds .dib .fit .fits .ftc .ftu
    .gbr .icb .icns .ico .iim .im .j2c .j2k .jfif .jp2 .jpc .jpe .jpf .jpx .mpo .msp .pbm .pcd .pcx
    .pfm .pgm .pnm .ppm .psd .pxr .qoi .ras .rgb .rgba .sgi .tf8 .tga .vda .vst .xbm .xpm"""
IMAGE_SUFFIXES = (*USUAL_IMAGE_SUFFIXES, *_RARER_IMAGE_SUFFIXES.split())
# Each format that no decoder of ours opens, with its suffixes and what to convert it to.
_UNREAD_FORMATS = {
    "HEIC": (".heic .heif .hif", "JPEG or PNG"),
    "JPEG XL": (".jxl", "JPEG or PNG"),
    "camera raw": (".arw .cr2 .cr3 .dng .nef .orf .pef .raf .rw2 .srw", "JPEG or TIFF"),
    "DICOM": (".dcm .dicom", "16-bit PNG or TIFF"),
    "NIfTI": (".nii .nii.gz", "a 16-bit PNG or TIFF for each slice"),
    "a microscope's own": (".czi .lif .nd2 .oib", "a TIFF for each plane"),
    "OpenEXR": (".exr", "TIFF"),
    "a vector": (".emf .eps .svg .wmf", "PNG"),
}

# Left in a folder that we downloaded, holding the fingerprint that it then had.
DOWNLOAD_STAMP = ".samscope-download"
# Our own outputs may lie among a user's images, and are no part of them.
WORK_FOLDER = ".samscope"
CONTACT_SHEET = "contact_sheet.png"
AUDIT_OUTPUTS = ("objects.csv", "scores.csv", "skipped.csv", "answer.json", "report.html")
# It has the digests of those files, and lies outside the cache, which users may delete.
AUDIT_RECORD = ".samscope-audit.json"
SET_ASIDE_FOLDER = "set_aside"
# Its name is hidden, so that no photo's marks can have it.
SEGMENT_RECORD = "marks/.segment.json"
SEGMENT_OUTPUTS = ("masks", "marks", "coco.json", "review.csv", "review.html", "skipped.csv")
# A folder of `segment` has these only if it was asked for them, or once it has been reviewed.
LATER_OUTPUTS = ("yolo", "labelme", "geotiff", "spot_check.json", SET_ASIDE_FOLDER)


def is_segment_folder(folder: Path) -> bool:
    """Tell whether `samscope segment` wrote to a folder, even if only masks and marks are left."""
    if any((folder / name).exists() for name in (SEGMENT_RECORD, f"{WORK_FOLDER}/segment.json")):
        return True
    marks = (path.read_bytes() for path in (folder / "marks").rglob("*.json") if path.is_file())
    return (folder / "masks").is_dir() and (
        (folder / "review.html").exists()
        or any(re.match(rb'{\s*"format": \d+,.*"status"', each, re.DOTALL) for each in marks)
    )


def walk_files(folder: Path) -> Iterator[Path]:
    """Yield each file below a folder but our own outputs, following links that don't loop."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        has_outputs = WORK_FOLDER in folders or AUDIT_RECORD in names
        ours = (WORK_FOLDER, AUDIT_RECORD, *AUDIT_OUTPUTS) if has_outputs else ()
        folders[:] = [
            name
            for name in folders
            if name not in ours and not here.is_relative_to((here / name).resolve())
        ]
        yield from (Path(parent, name) for name in names if name not in (*ours, CONTACT_SHEET))


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


def is_image_file(relative: Path) -> bool:
    return relative.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(relative)


def unread_format(name: str) -> str:
    """Say what to convert a file to if its name shows a format that we can't open, or return ""."""
    for kind, (suffixes, target) in _UNREAD_FORMATS.items():
        if name.lower().endswith(tuple(suffixes.split())):
            return f"it is in {kind} format, which samscope can't open. Convert it to {target}"
    return ""


def why_not_image(relative: Path) -> str:
    """Say why a file fails `is_image_file`."""
    if is_hidden(relative):
        return "it is hidden"
    return unread_format(relative.name) or "it is not an image file"


def superseded(paths: Sequence[Path]) -> dict[Path, str]:
    """Find each file of a rarer format that has a usual copy, as a.psd has a.png, and say so."""
    stems = {path: normalised_stem(path.as_posix()) for path in paths}
    usual = {stems[path]: path for path in paths if path.suffix.lower() in USUAL_IMAGE_SUFFIXES}
    return {
        path: f"{usual[stem].name} is read in its place"
        for path, stem in stems.items()
        if stem in usual and path.suffix.lower() not in USUAL_IMAGE_SUFFIXES
    }


def normalise_name(name: str) -> str:
    """Return a form in which names match whatever their case or the encoding of their accents."""
    return unicodedata.normalize("NFC", name).casefold()


def normalised_stem(name: str) -> str:
    return normalise_name(name.removesuffix(Path(name).suffix))


def printable(text: str) -> str:
    """Return a file's name with any bytes that aren't UTF-8 written as escapes."""
    return os.fsencode(text).decode(errors="backslashreplace")


def without_home(text: str) -> str:
    """Replace the user's home folder with ~, so that shared results don't reveal its name."""
    for home in {str(Path.home()), str(Path.home().resolve())} - {"/"}:
        text = re.sub(rf"(?<![\w.~/-]){re.escape(home)}(?![\w.-])", "~", text)
    return text
