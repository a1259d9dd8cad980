import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.workflow import read_tables, small_config, snakemake

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers(config):
    """Spread the whole suite over the cores, with one thread each. Named tests and -s run here."""
    if config.args_source == config.ArgsSource.ARGS or config.option.capture == "no":
        return 0
    os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
    return None


@pytest.fixture(scope="session", autouse=True)
def converted_models(tmp_path_factory):
    """The session converts each model once, and leaves the user's own cache alone."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMSCOPE_CACHE", str(shared / "converted"))
        yield


@pytest.fixture(scope="session")
def samples():
    """Real data, laid out as docs/data.md shows."""
    if not os.environ.get("SAMSCOPE_SAMPLES"):
        pytest.skip("SAMSCOPE_SAMPLES doesn't name a folder of real samples")
    return Path(os.environ["SAMSCOPE_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def small_sam_path(tmp_path_factory):
    from support.networks import save_small_sam  # Many tests need no torch.

    return save_small_sam(tmp_path_factory.mktemp("weights") / "small_sam.pth")


@pytest.fixture(scope="session")
def plain_tables(tmp_path_factory, small_sam_path):
    """What an undisturbed local run of `small_config` gives for limits_table2."""
    folder = tmp_path_factory.mktemp("plain")
    snakemake(folder, small_config(small_sam_path), "limits_table2")
    return read_tables(folder / "out")


@pytest.fixture(scope="session")
def random_resnet_path(tmp_path_factory):
    from support.networks import save_random_resnet

    return save_random_resnet(tmp_path_factory.mktemp("weights") / "resnet18.pth")
