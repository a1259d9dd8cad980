"""Functions that a registry names without importing them."""

from importlib import import_module
from typing import Any


class Lazy:
    """A reference to the function at "module:name", with some of its keyword arguments.

    The function is imported when it is called. So the Snakefile and `--help` can read a registry
    with no wait, and where only Snakemake is installed.
    """

    def __init__(self, address: str, **arguments: Any) -> None:
        self.address, self._arguments = address, arguments

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        module, name = self.address.split(":")
        return getattr(import_module(module), name)(*arguments, **self._arguments, **keywords)

    def __repr__(self) -> str:
        return f"Lazy({self.address!r}, {self._arguments!r})"
