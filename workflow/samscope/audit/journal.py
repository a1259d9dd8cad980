"""Each image's results on disk as soon as they are known, so that no later job repeats them."""

import json
from pathlib import Path
from typing import Any


class Journal:
    """One line of JSON an entry. A line that a kill cut short is dropped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = path.read_bytes() if path.exists() else b""
        whole = content[: content.rfind(b"\n") + 1]
        self._entries = dict(map(json.loads, whole.splitlines()))
        with path.open("ab") as file:
            file.truncate(len(whole))

    def __contains__(self, key: int) -> bool:
        return key in self._entries

    def __getitem__(self, key: int) -> Any:
        return self._entries[key]

    def __setitem__(self, key: int, value: Any) -> None:
        self._entries[key] = value
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps([key, value]), file=file)
