"""Copy the versions that pyproject.toml pins into the conda envs beside this file."""

import re
import tomllib
from pathlib import Path

ENVS = Path(__file__).parent


def pinned(env: Path) -> str:
    """Return the env file's text, with the project's version of each package."""
    project = tomllib.loads((ENVS.parent / "pyproject.toml").read_text())["project"]
    pins = {pin.split("==")[0]: pin for pin in project["optional-dependencies"]["pinned"]}
    return re.sub(r"([\w-]+)==\S*", lambda match: pins[match[1]], env.read_text())


if __name__ == "__main__":
    for env in ENVS.glob("*.yaml"):
        env.write_text(pinned(env))
