"""A rough time and disk for a plan's costly jobs, from the rates in docs/measurements.md."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from itertools import chain

from samscope.core.files import walk_files
from samscope.datasets.names import IMAGE_SUFFIXES
from samscope.datasets.registry import READERS
from samscope.methods.registry import STRATEGIES
from samscope.models.registry import ENCODER_WORK
from samscope.pipeline.plan import Plan

# Seconds on two CPU cores. Style is for one image of 512 px and 320 evaluations.
_ENCODE = {"fp32": 7.4, "bf16": 2.5}
_STYLE, _DECODE, _TRAIN = 420, 0.05, 0.23
_FEATURE_MIB = {"fp32": 4, "bf16": 2}
# Guesses, since no file is opened.
_OBJECTS_PER_IMAGE, _IMAGES_IF_UNKNOWN = 3, 400


def describe_cost(plan: Plan, jobs: Iterable[tuple[str, Mapping[str, str]]]) -> str:
    images = cache(partial(_count_images, plan))
    costs = [_cost(plan, rule, wildcards, images) for rule, wildcards in jobs]
    hours, gib = sum(each[0] for each in costs) / 3600, sum(each[1] for each in costs) / 1024
    if not hours:
        return ""
    time, disk = (
        f"{value:,.0f}" if value >= 10 else f"{max(value, 0.1):.1f}" for value in (hours, gib)
    )
    return (
        f"Expect roughly {disk} GiB of disk beside data and weights, and {time} hours on two CPU "
        "cores. What is stored already, bf16 or a GPU makes that less: `samscope bench` "
        "times this machine."
    )


def _cost(
    plan: Plan, rule: str, wildcards: Mapping[str, str], images: Callable[[str], float]
) -> tuple[float, float]:
    """Seconds and MiB."""
    name, prompting = wildcards.get("dataset", ""), plan.config.get("prompting", {})
    precision = plan.config["precision"].replace("auto", "fp32")

    def subjects(dataset: str) -> float:
        is_single = plan.datasets[dataset]["kind"] in (
            "pointprompt",
            "styled_objects",
            "synthetic_trees",
        )
        return images(dataset) * (
            1 if is_single else prompting.get("objects_per_image", _OBJECTS_PER_IMAGE)
        )

    match rule:
        case "embed_images":
            count = images(name) / plan.shard_count(name)
            work = (
                ENCODER_WORK.get(wildcards["model"], ENCODER_WORK["vit_b"]) / ENCODER_WORK["vit_b"]
            )
            return count * work * _ENCODE[precision], count * _FEATURE_MIB[precision]
        case "transfer_style":
            count, settings = images(name) / plan.shard_count(name), plan.datasets[name]
            area = (settings["side"] / 512) ** 2
            return count * area * _STYLE * settings["evaluations"] / 320, count * area * 1.5
        case "score_boxes":
            return subjects(name) / plan.shard_count(name) * _DECODE, 0
        case "search_points":
            tries = 2 * sum(map(len, prompting["point_counts"].values())) + 3
            return subjects(name) * len(STRATEGIES) * tries * _DECODE, 0
        case "finetune_prompt_encoder":
            steps = (
                0.75
                * sum(map(subjects, prompting["datasets"]))
                * prompting["finetuning"]["max_epochs"]
            )
            return steps * _TRAIN, 0
    return 0, 0


def _count_images(plan: Plan, name: str) -> float:
    settings = plan.datasets[name]
    if settings["kind"] == "synthetic_trees":
        return float(
            settings["texture_pairs"] * sum(_count_images(plan, each) for each in settings["masks"])
        )
    if "draws" in settings:
        return float(4 * settings["draws"])
    if "count" in settings:
        return float(
            settings["count"] * 3 * (settings["intensities"] + ("extra_alpha" in settings))
            if "intensities" in settings
            else settings["count"]
        )
    source = plan.source(name)
    count = READERS[settings["kind"]].paper_sizes.get(settings.get("split"), _IMAGES_IF_UNKNOWN)
    if not source.listing and source.folder.is_dir() and settings["kind"] != "pointprompt":
        folders = [split["images"] for split in settings.get("splits", [])] or [
            settings.get("images", ".")
        ]
        files = chain.from_iterable(walk_files(source.folder / folder) for folder in folders)
        count = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in files)
        # Masks that lie among the photos are about half of the files.
        count //= (
            2 if "splits" not in settings and settings.get("images") == settings.get("masks") else 1
        )
    return float(min(count, settings.get("limit", count)))
