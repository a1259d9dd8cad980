"""Errors that a user can act on."""

from pathlib import Path

SET_ASIDE = "It has been set aside, so the same command will make it again."


class InputError(ValueError):
    """A setting or an input is wrong. Steps print the message without a traceback."""


class UnusableFileError(InputError):
    """One file can't be used. It is listed as skipped, and the run goes on."""


class DamagedFileError(InputError):
    """A file or folder of ours can't be read. Its step sets it aside, so that it is made again."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged: {str(cause).partition(chr(10))[0]}")
        self.path = path


def setting(key: str) -> str:
    """Name a reading option for a message, as both a config key and a flag."""
    return f"`{key}` (--{key.replace('_', '-')})"
