import runpy
from functools import reduce

import pytest

from samscope.core.errors import InputError
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.plan import Plan
from samscope.pipeline.targets import Targets
from support.workflow import CHECKOUT, shipped_config


def demo_with(key, value):
    config = shipped_config("config.yaml")
    *parents, last = key.split(".")
    reduce(dict.__getitem__, parents, config)[last] = value
    return config


OURS_ALONE = ("prompting_clicks", "limits_remedies", "limits_held_out")
NEED_VIT_H = ("prompting_agreement", "prompting_gap", "prompting_gain")


def targets(config):
    return Targets(Plan(config), controls=None)


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("config.yaml", {*OURS_ALONE, *NEED_VIT_H, "prompting_people"}),
        ("sample.yaml", {*OURS_ALONE, *NEED_VIT_H, "limits_stages", "limits_density"}),
        ("paper.yaml", {*OURS_ALONE, "prompting_people"}),
        ("replication.yaml", {"limits_search"}),
    ],
)
def test_each_shipped_config_can_make_every_artifact_that_it_has_data_for(name, lacking):
    lacking = lacking | {"limits_baselines", "leaderboard", "leaderboard_real"}
    assert set(ARTIFACTS) - set(targets(shipped_config(name)).available) == lacking


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("precison", "fp32", "precison: unknown key (did you mean 'precision'?)"),
        ("precision", "fp16", "precision: 'fp16' is not one of"),
        ("shards", 0, "shards: 0 is less than"),
        ("shards", 2.5, "shards: 2.5 is not of type 'integer'"),
        ("datasets.synthetic.texture_pair", 3, "datasets.synthetic.texture_pair: unknown key"),
        ("datasets.synthetic.masks", ["vesels"], "datasets.synthetic.masks.0: 'vesels' is not in"),
        ("datasets.synthetic.masks", ["synthetic"], "datasets.synthetic is made from itself"),
        ("datasets.styled.inpainting", "sd", "datasets.styled.inpainting: 'sd' is not in `models`"),
        ("datasets.mine", {"kind": "ishape"}, "datasets.mine.subset: missing"),
        ("datasets.mine", {"kind": "folder"}, "datasets.mine needs a `path`"),
        ("datasets.mine", {"kind": "folders"}, "datasets.mine.kind: 'folders' is not one of"),
        ("datasets.mine", {"kind": "folder", "path": "../.."}, "results_dir lies inside"),
        ("limits.models", ["vit_h"], "limits.models.0: 'vit_h' is not in `models`"),
        ("limits.synthetic", "clutter", "limits.synthetic: 'clutter' isn't of kind"),
        ("tree_likeness", {"longest_side": "big"}, "tree_likeness.longest_side: 'big'"),
    ],
)
def test_a_mistake_is_reported_with_its_key(key, value, message):
    with pytest.raises(InputError) as raised:
        Plan(demo_with(key, value))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("key", "spelt", "meant"),
    [
        ("resamples", "1e3", 1000),
        ("shards", 2.0, 2),
        ("gpus_per_job", "0", 0),
        ("datasets.clutter.contrast", ["2e-2", "0.4"], [0.02, 0.4]),
        ("tree_likeness", {"longest_side": "512"}, {"longest_side": 512}),
        ("prompting.quirks", {"extra_point": "True"}, {"extra_point": True}),
        ("prompting.quirks", {"extra_point": "off"}, {"extra_point": False}),
    ],
)
def test_a_number_or_boolean_means_the_same_however_it_is_spelt(key, spelt, meant):
    assert repr(Plan(demo_with(key, spelt)).config) == repr(Plan(demo_with(key, meant)).config)


def test_a_name_that_looks_like_a_number_stays_a_name():
    assert Plan(demo_with("results_dir", "1e3")).results.name == "1e3"


def test_a_config_with_one_role_makes_what_that_role_allows():
    allowed = targets(demo_with("limits", {"models": ["vit_b"], "detailed": ["clutter"]}))
    names = {target.removeprefix("limits_") for target in allowed.of_paper("limits")}
    assert {"table2", "table6", "table11", "figure5"} <= names
    assert not {"table1", "table3", "figure1"} & names
    with pytest.raises(InputError, match="limits_table1 needs limits.synthetic"):
        allowed.skipped("limits_table1")


def test_controls_on_low_contrast_objects_alone_need_the_texture_network():
    allowed = targets(demo_with("limits", {"models": ["vit_b"], "low_contrast": ["clutter"]}))
    assert allowed.of_paper("limits") == ["limits_mask_choice"]


def test_branching_shapes_take_the_synthetic_textures_and_a_name_that_is_free():
    config = demo_with("datasets.synthetic_branching", {"kind": "demo_textures", "count": 2})
    del config["limits"]["branching"]
    plan = Plan(config)
    assert plan.parents(plan.config["limits"]["branching"]) == ["textures"]


def test_the_conda_envs_have_the_projects_pins():
    pinned = runpy.run_path(str(CHECKOUT / "envs/pin.py"))["pinned"]
    envs = sorted((CHECKOUT / "envs").glob("*.yaml"))
    assert envs
    assert [env.read_text() for env in envs] == [pinned(env) for env in envs]
