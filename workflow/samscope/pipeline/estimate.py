"""What a run's jobs will cost, from the images at hand and from measured rates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from samscope.core.paths import IMAGE_SUFFIXES, walk_files
from samscope.datasets.registry import READERS
from samscope.methods.registry import STRATEGIES
from samscope.models.registry import DOWNLOAD_MB, ENCODER_WORK
from samscope.papers.prompting.inputs import budget_splits
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.plan import Plan


class PlannedJob(NamedTuple):
    """A job that is due: its rule's name, its wildcards, and the artifacts that need it."""

    rule: str
    wildcards: Mapping[str, str]
    targets: Sequence[str] = ()


class Rate(NamedTuple):
    """The seconds that one piece of work takes on two cores of each CPU, and on an H100."""

    zen5: float
    zen3: float
    gpu: float = 0


# docs/reproduce.md says where each rate comes from. An encoding is one image with ViT-B, and a
# styling is one image of 512 px with 320 evaluations.
_RATES = {
    "job": Rate(0.6, 0.6),
    "encode bf16": Rate(2.0, 7.3, 0.005),
    "encode fp32": Rate(4.0, 7.3, 0.005),
    "style bf16": Rate(115, 390, 0.78),
    "style fp32": Rate(260, 390, 0.78),
    "decode": Rate(0.03, 0.039, 0.00033),
    "train": Rate(0.12, 0.23, 0.025),
    "texture": Rate(0.1, 0.1),
}
_EMBEDDING_MB = {"bf16": 2.1, "fp32": 4.2}
_IMAGE_MB = 0.7
# Guesses, since no label file is opened.
_OBJECTS_PER_IMAGE = {"coco": 5, "ishape": 20, "plittersdorf": 3, "voc": 2.5, "folder": 2}
_IMAGES_IF_UNKNOWN, _SUITE_IMAGES, _SUITE_OBJECTS, _LOGGED_PROMPTS = 400, 10, 9, 33


def describe_cost(plan: Plan, jobs: Sequence[PlannedJob]) -> str:
    """Tabulate the time, disk and downloads of the jobs behind each target, and of them all."""
    works = list(map(_Counter(plan).work, jobs))
    total = _add_up(works)
    if not any(total[name] for name in _RATES.keys() - {"job"}):
        return ""
    targets, alike = defaultdict(list), defaultdict(list)
    for job, work in zip(jobs, works, strict=True):
        for name in job.targets:
            targets[name].append(work)
    for name in filter(targets.__contains__, ARTIFACTS):
        alike[_figures(_add_up(targets[name]))].append(name)
    rows = [(figures, _shortened(names)) for figures, names in sorted(alike.items())[::-1]]
    rows = [*rows * (len(targets) > 1), (_figures(total), "in all")]
    lines = [
        f"  {cpu:>9,.{2 * (cpu < 10)}f} {gpu:>9.2f} {disk:>8,.1f} {download:>12,.1f}  {name}"
        for (cpu, gpu, disk, download), name in rows
    ]
    like_this = "Zen 5 cores, which have" if _has_bf16() else "Zen 3 cores, which lack"
    return "\n".join(
        [
            "Expect roughly this, or less where targets share their work or find it cached:",
            "  CPU hours GPU hours  disk GB  download GB  target",
            *lines,
            f"The CPU hours are for two {like_this} bf16 as this machine does. The GPU hours are "
            "a projection from one H100's benchmark, without the work that stays on the CPU.",
        ]
    )


def _add_up(works: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
    total: dict[str, float] = defaultdict(float)
    for name, amount in chain(*(work.items() for work in works)):
        total[name] += amount
    return total


def _figures(work: Mapping[str, float]) -> tuple[float, ...]:
    """Return the CPU hours, GPU hours, disk and downloads of some work, rounded as they print."""
    cpu, gpu = (
        sum(work[name] * getattr(rate, machine) for name, rate in _RATES.items()) / 3600
        for machine in ("zen5" if _has_bf16() else "zen3", "gpu")
    )
    sizes = (round(work[name] / 1000, 1) for name in ("disk", "download"))
    return round(cpu, 2 * (cpu < 10)), round(gpu, 2), *sizes


def _shortened(names: Sequence[str]) -> str:
    """Join targets' names, and give a paper's name only once."""
    papers = [name.partition("_")[0] for name in names]
    return ", ".join(
        name.removeprefix(f"{before}_") for name, before in zip(names, ["", *papers], strict=False)
    )


@cache
def _has_bf16() -> bool:
    cpus = Path("/proc/cpuinfo")
    return cpus.exists() and "avx512_bf16" in cpus.read_text()


class _Counter:
    """Counts the pieces of work in a plan's jobs."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._prompting = plan, plan.config.get("prompting", {})
        self._images = cache(self._count_images)

    def work(self, job: PlannedJob) -> dict[str, float]:
        """Return a job's pieces of work, and the MB that it writes and downloads."""
        plan, wildcards = self._plan, job.wildcards
        if job.rule == "fetch_source":
            source = plan.sources[wildcards["folder"]]
            return {"job": 1, "download": source.needs_download * source.listing.get("mb", 0)}
        if job.rule == "fetch_weights":
            weights = plan.config["models"][wildcards["model"]]["weights"]
            return {"job": 1, "download": DOWNLOAD_MB.get(weights, 0)}
        if job.rule == "finetune_prompt_encoder":
            objects = sum(map(self._prompted, self._prompting["datasets"]))
            steps = 0.75 * objects * self._prompting["finetuning"]["max_epochs"]
            return {"job": 1, "train": steps, "decode": objects}
        if "dataset" not in wildcards:
            return {"job": 1}
        name = wildcards["dataset"]
        share = 1 / plan.shard_count(name) if "shard" in wildcards else 1
        work = self._on_dataset(job.rule, name, wildcards.get("model", ""))
        return {"job": 1} | {piece: share * amount for piece, amount in work.items()}

    def _on_dataset(self, rule: str, name: str, model: str) -> dict[str, float]:
        config, settings = self._plan.config, self._plan.datasets[name]
        precision = settings.get("precision", config["precision"])
        if precision in ("auto", "int8"):
            precision = "bf16" if _has_bf16() else "fp32"
        images, objects = self._images(name), self._objects(name)

        def encoding(count: float) -> dict[str, float]:
            size = ENCODER_WORK.get(model, ENCODER_WORK["vit_b"]) / ENCODER_WORK["vit_b"]
            return {f"encode {precision}": count * size, "disk": count * _EMBEDDING_MB[precision]}

        match rule:
            case "embed_images":
                return encoding(images)
            case "evaluate_stages":
                fitting = config["limits"]["stage_fitting"]
                return encoding(5 * fitting["images"]) | {"train": 2 * fitting["steps"]}
            case "transfer_style":
                area = (settings["side"] / 512) ** 2
                stylings = images * area * settings["evaluations"] / 320
                return {f"style {precision}": stylings, "disk": 2 * images * area * _IMAGE_MB}
            case "generate_demo" | "compose_trees" | "compose_branching" | "compose_lattices":
                return {"disk": images * _IMAGE_MB}
            case "measure_textures":
                return {"texture": objects}
            case "score_boxes" | "score_gaps":
                return {"decode": objects}
            case "score_entrant" | "score_crowd_clicks" | "score_click_benchmark":
                return {"decode": 10 * objects}
        return {"decode": self._prompted(name) * self._prompts_for_an_object(rule, name)}

    def _prompts_for_an_object(self, rule: str, name: str) -> float:
        """Count the prompts that one of the Prompting benchmark's rules decodes for an object."""
        settings = self._prompting
        match rule:
            case "score_clicks":
                logged = _LOGGED_PROMPTS * (name in self._plan.of_kind("pointprompt"))
                return logged + settings["feedback_clicks"] * len(settings["optimise_for"])
            case "search_points":  # A search usually takes two rounds, and then come the swaps.
                return len(STRATEGIES) * (2 * sum(map(len, settings["point_counts"].values())) + 5)
            case "score_budgets":
                return len(STRATEGIES) * len(budget_splits(self._plan.config))
            case "measure_quirks":
                return len(STRATEGIES) * 4
            case "score_tries":
                return settings["tries"]
        return 0

    def _prompted(self, name: str) -> float:
        most = self._prompting.get("objects_per_image", float("inf")) * self._images(name)
        return min(self._objects(name), most)

    def _objects(self, name: str) -> float:
        settings = self._plan.datasets[name]
        rows, columns = settings.get("grid", (1, 1))
        usual = _OBJECTS_PER_IMAGE.get(settings["kind"], rows * columns)
        if settings["kind"] in ("lattices", "benchmark_suite"):
            usual = _SUITE_OBJECTS
        return self._images(name) * (1 if settings.get("merge_categories") else usual)

    def _count_images(self, name: str) -> float:
        settings = self._plan.datasets[name]
        match settings["kind"]:
            case "synthetic_trees":
                most = settings.get("images_per_source", float("inf"))
                masks = sum(min(self._images(each), most) for each in settings["masks"])
                return settings["texture_pairs"] * masks
            case "branching_shapes":
                return 4 * settings["draws"]
            case "lattices":  # Six patterns and contrasts, with nine to an image.
                return settings["draws"] * len(settings["widths"]) * len(settings["gaps"]) * 6 / 9
            case "magnified_crops":
                return 2 * settings["count"] * len(settings["objects"])
            case "styled_objects":  # Each object has three composites.
                intensities = settings["intensities"] + ("extra_alpha" in settings)
                return 3 * settings["count"] * intensities
            case "benchmark_suite":
                return _SUITE_IMAGES
        count = settings["count"] if "count" in settings else self._count_files(name)
        return min(count, settings.get("limit", count))

    def _count_files(self, name: str) -> int:
        """Count the images in a data set's folder, or take the paper's count if it isn't there."""
        settings, root = self._plan.datasets[name], self._plan.source(name).folder
        reader = READERS[settings["kind"]]
        is_named = "splits" in settings or settings["kind"] == "folder"
        named = [each.get("images", ".") for each in settings.get("splits", [settings])]
        folders = named if is_named else [reader.holds.format(**settings)]
        files = chain.from_iterable(walk_files(root / folder) for folder in folders)
        count = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in files)
        # Masks that lie among the photos are about half of the files.
        is_mixed = settings["kind"] == "folder" and settings.get("images") == settings.get("masks")
        count //= 2 if is_mixed or settings["kind"] == "deepglobe" else 1
        if settings["kind"] == "voc" and settings["split"] != "trainval":
            count //= 2  # Its two splits share one folder.
        return count or reader.paper_sizes.get(settings.get("split"), _IMAGES_IF_UNKNOWN)
