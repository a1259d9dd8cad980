"""Which image a mask belongs to, going by the two files' names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator

from samscope.core.errors import InputError, setting

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_KEPT_SUFFIX = re.compile(rf"\.({'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})$")
_MASK_WORDS = "cp_masks|masks?|gt|ground_?truth|segmentation|seg|labels?|annotation|anno|manual"
MASK_ENDING = re.compile(rf"[ _.-]({_MASK_WORDS})([_-]?\d+)?$")
_PHOTO_ENDING = re.compile(r"[ _.-](image|img|sat|raw|rgb|orig|original|0000)$")


def plain(name: str) -> str:
    """Names match whatever their case, and however their accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


class Pattern:
    """A path in which `{id}` stands for an image's id, and `*` for any part of one name."""

    def __init__(self, key: str, text: str) -> None:
        if "{id}" not in text or re.search("[{}]", text.replace("{id}", "")):
            raise InputError(
                f"{setting(key)} is {text!r}, but must hold {{id}}, and no other braces."
            )
        self.text = text
        escaped = re.escape(plain(text).removeprefix("./")).replace(r"\*", "[^/]*")
        before, *after = escaped.split(re.escape("{id}"))
        self._expressions = [
            re.compile(before + id_ + "(?P=id)".join(after), re.DOTALL)
            for id_ in ("(?P<id>.+)", "(?P<id>.+?)")
        ]
        self.fixed_length = len(text.replace("{id}", "").replace("*", ""))

    def ids(self, name: str) -> list[str]:
        """The longest id that fits and the shortest, which differ only beside a `*`."""
        return [match["id"] for each in self._expressions if (match := each.fullmatch(plain(name)))]


def photo_aliases(ids: Collection[str]) -> dict[str, str]:
    """Each photo's id by itself, and without its usual ending where that is still unique."""
    shortened = Counter(_PHOTO_ENDING.sub("", each) for each in ids)
    unique = {short: each for each in ids if shortened[short := _PHOTO_ENDING.sub("", each)] == 1}
    return unique | {each: each for each in ids}


def mask_ids(stem: str) -> Iterator[tuple[str, str]]:
    """The ids that a mask of this name may belong to, the likeliest first, each with the reason."""
    yield stem, "by the same name"
    bare = MASK_ENDING.sub("", stem)
    yield bare, "by the same name, but for the mask's ending"
    yield _KEPT_SUFFIX.sub("", bare), "by the photo's whole name, suffix included"
    yield MASK_ENDING.sub("", stem.rpartition("/")[0]), "by a folder of masks with the photo's name"
