"""Errors that a user can act on."""


class InputError(ValueError):
    """A setting or an input is wrong. Steps print the message without a traceback."""


class UnusableFileError(InputError):
    """One file can't be used. It is listed as skipped, and the run goes on."""
