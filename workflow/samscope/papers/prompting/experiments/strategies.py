"""The strategies of a run: the paper's, with saliency only if it has a network, and the user's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from samscope.core.errors import InputError
from samscope.core.file_io import write_json
from samscope.core.user_code import digest_class, import_address
from samscope.methods.evaluation import Options
from samscope.methods.prompts import checked_sample
from samscope.methods.registry import STRATEGIES, Method, strategy


def strategies_of(options: Options) -> dict[str, Method]:
    """Return the strategies that can run with these options, by name."""
    papers = {name: x for name, x in STRATEGIES.items() if options.saliency or not x.needs_saliency}
    return {**papers, **options.own_strategies}


def load_strategies(addresses: Mapping[str, str]) -> dict[str, Any]:
    """Import the functions that the config names under `prompting.strategies`."""
    return {
        name: strategy(name, import_address(address, f"prompting.strategies.{name}"))
        for name, address in addresses.items()
    }


def load_saliency(records: list[Path], device: Any) -> Any:
    """Load the saliency network from its `fetch_weights` record, or return None without one."""
    from samscope.models.saliency import SaliencyNetwork  # Checking a strategy needs no torch.
    from samscope.models.weights import Weights

    return SaliencyNetwork(Weights.from_record(records[0]), device) if records else None


def check_strategies(out: Path, *, strategies: dict[str, str]) -> dict[str, Any]:
    """Try each of the user's strategies on one small image, and record the hashes of its files."""
    rng = np.random.default_rng(0)
    # The object lies beyond the image's height, so that (y, x) points show.
    image, mask = rng.integers(40, 80, (96, 256, 3), np.uint8), np.zeros((96, 256), bool)
    mask[20:70, 130:230] = True
    image[mask] += 120
    for name, own in load_strategies(strategies).items():
        for region in (mask, ~mask):
            try:
                checked_sample(own.sample(image.copy(), region.copy(), 3, rng), name, 3, mask.shape)
            except (TypeError, InputError) as error:
                raise InputError(
                    f"prompting.strategies.{name}: {str(error).rstrip('.')}. A strategy takes "
                    "(image, region, n, rng), and returns up to n points as (x, y)."
                ) from error
    digests = {name: digest_class({"class": address}) for name, address in strategies.items()}
    write_json(out, digests)
    return {"strategies": digests}
