"""An audit's two tables, of objects and of scores, and the Python functions that give them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.auditing.request import AuditRequest, checked_points, name_of
from samscope.core.cache import Cache
from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.core.masks import decode_rle
from samscope.core.messages import track
from samscope.core.prompts import PROMPT_COLUMNS
from samscope.core.stand_ins import INT8, merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.datasets.user_data import USER_DATASET, Item, to_records
from samscope.inference.custom_model import CustomModel
from samscope.measures.objects import area_at_1024, measure_shapes, measure_textures
from samscope.measures.registry import MEASURES, chosen_settings
from samscope.measures.separability import load_stem
from samscope.measures.tree_likeness import require_sizes
from samscope.methods import evaluation
from samscope.methods.boundary_metrics import boundary_iou, cldice, tolerant_f
from samscope.methods.evaluation import Counts, Options, Segmenter
from samscope.methods.prompts import default_saliency
from samscope.methods.registry import BOX_PROMPTS, METHODS, Method, strategy
from samscope.methods.scores import (
    CHOICES,
    SELECTIONS,
    USUAL,
    Row,
    selected_iou,
    selected_predicted_iou,
)
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.models.registry import TEXTURE_NETWORK
from samscope.models.weights import Weights
from samscope.stats.correlation import RANK_STATISTICS, UNGROUPED_STATISTICS, correlate_with_iou
from samscope.stats.estimates import Bootstrap
from samscope.workspace import Workspace, checked_tile, find_model

SEED = 0
CLICK_GOALS = {"clicks_85": 0.85, "clicks_90": 0.9}
_MEASURE_SETTINGS = {"longest_side": 1024, "dogd_region": "frame", "recipe": "code", "sweep": False}
_REPORTED = {name: column for each in MEASURES.values() for name, column in each.reported.items()}
_OF_TEXTURE = [name for each in MEASURES.values() if each.of_texture for name in each.reported]

# The columns of objects.csv and scores.csv.
OBJECT_COLUMNS = ["image", "object", "area", *_REPORTED, "stand_ins", "category"]
SCORE_COLUMNS = [
    *("image", "object", "model", "prompt", "iou"),
    *(f"iou_{name}" for name in SELECTIONS),
    *("boundary_iou", "points", *CLICK_GOALS, "note", "stand_ins", "tolerant_f", "predicted_iou"),
    "cldice",
]
# The report also shows each prompt, and each of the masks that a user could take.
REPORT_COLUMNS = [
    "dataset",
    *SCORE_COLUMNS,
    *PROMPT_COLUMNS,
    *(f"{name}_{choice}" for name in ("mask", "predicted_iou") for choice in CHOICES),
]


def measure(
    data: Iterable[Item],
    *,
    radius: int = 5,
    windows: tuple[int, int] = (127, 3),
    texture_network: str | Path | None = "microsoft/resnet-18",
) -> pd.DataFrame:
    """Measure what makes each object hard for SAM: its size, its shape and its contrast.

    Parameters
    ----------
    data : Dataset or list of items
        The labelled images, from `read_dataset`.
    radius, windows : int, pair of int
        The settings of `cpr`, and `a` and `b` of `dogd`.
    texture_network : str, Path or None
        The `weights` of `separability`. With None, that measure is left out and nothing is
        downloaded.

    Returns
    -------
    DataFrame
        The table of an audit's objects.csv, with a row for each object. `area` is in the image's
        own pixels. `cpr` and `dogd` are measured with the image's longest side at 1024 px.

    References
    ----------
    Zhang, Konz, Kramer and Mazurowski, arXiv 2412.04243, which defines the three measures.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> list(samscope.measure(data, texture_network=None))[:5]
    ['image', 'object', 'area', 'cpr', 'dogd']
    """
    if not (isinstance(windows, Sequence) and len(windows) == 2):
        raise InputError(f"windows is {windows!r}, but must be two sizes, such as (127, 3).")
    require_sizes(radius=radius, **{f"windows[{index}]": x for index, x in enumerate(windows)})
    network = str(texture_network) if texture_network else None
    sizes = {"radius": int(radius), "windows": list(map(int, windows))}
    objects = measure_objects(to_records(data), None, network, **sizes)
    return objects[[name for name in OBJECT_COLUMNS if network or name not in _OF_TEXTURE]]


def evaluate(
    data: Iterable[Item],
    model: Any = "vit_b",
    prompts: Sequence[str | Callable[..., Any]] = ("box",),
    points: tuple[int, int] = (5, 2),
    *,
    cache_dir: str | Path | None = None,
    tile: str | int = "auto",
    seed: int = 0,
) -> pd.DataFrame:
    """Score a model on each object under each prompt.

    Parameters
    ----------
    data : Dataset or list of items
        The labelled images, from `read_dataset`.
    model : str, Path or object
        A model, named as for `load_model`. It may also be any object with `embed(image)` and
        `predict(features, points=None, labels=None, box=None)`. A tuned model gets the bands and
        the range that it was tuned with, unless `read_dataset` was given others.
    prompts : list of str or function
        Each is the name of one of an audit's prompts, or a function of `(image, region, n, rng)`
        that returns up to `n` (x, y) points of the region.
    points : pair of int
        The numbers of inclusion and exclusion points.
    cache_dir : str or Path, optional
        A folder that keeps each image's embedding and the named prompts' scores for later calls.
        An audit's folder serves too. Of your own `model`, only the embeddings are kept.
    tile : {"auto", "off"} or int
        How a large image is cut up, as for `segment`. An object that you bring as `model` always
        gets the whole image.
    seed : int
        The seed of the random points.

    Returns
    -------
    DataFrame
        The table of an audit's scores.csv, with a row for each object and prompt.

    Examples
    --------
    >>> import numpy as np
    >>> import samscope
    >>> def top_left(image, region, n, rng):
    ...     return np.argwhere(region)[:n, ::-1]
    >>> data = samscope.read_dataset("images", "masks")
    >>> scores = samscope.evaluate(data, prompts=["box", top_left], cache_dir="cache")
    >>> scores["prompt"].value_counts().to_dict()
    {'box': 6, 'top_left': 6}
    """
    is_lone = isinstance(prompts, str) or callable(prompts)
    methods = [_method(each) for each in ([prompts] if is_lone else prompts)]
    for name, count in Counter(method.name for method in methods).most_common(1):
        if count > 1:
            raise InputError(f"prompts has two named {name!r}, whose rows couldn't be told apart.")
    counts, tile = Counts(*checked_points(points)), checked_tile(tile)
    workspace = Workspace(Path(cache_dir or ".").expanduser())
    if not isinstance(seed, Integral):
        raise InputError(f"seed is {seed!r}, but must be a whole number.")
    model = find_model(model) if isinstance(model, str | Path) else model
    adapted = model if isinstance(model, Weights) else CustomModel(model, name_of(model))
    scorer = Scorer(workspace, adapted, counts, cache_dir is not None, tile, int(seed))
    records = track(to_records(data, getattr(model, "photo_rules", None)), "evaluate")
    rows = [row for record in records for method in methods for row in scorer.rows(record, method)]
    return scores_table(rows)[SCORE_COLUMNS]


def compare(scores: pd.DataFrame, baseline: str | tuple[str, str]) -> pd.DataFrame:
    """Compare the mean IoU of each model and prompt with a baseline's, on the same objects.

    Parameters
    ----------
    scores : DataFrame
        An audit's scores.csv, or one or more tables from `evaluate`, joined by `pandas.concat`.
    baseline : str or pair of str
        A prompt, a model or `(model, prompt)`. A prompt is compared with the others of the same
        model, and a model with the others under the same prompt.

    Returns
    -------
    DataFrame
        A row for each `prompt`, and each `model` if there are several, with its mean `iou` and its
        paired `difference` from the baseline. `low` and `high` bound that difference's 95%
        interval, which resamples whole images. They are NaN with fewer than 5 images, and don't
        allow for the number of rows.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> scores = samscope.evaluate(data, prompts=["box", "kmedoids"], cache_dir="cache")
    >>> table = samscope.compare(scores, baseline="kmedoids")
    >>> list(table), table["prompt"].tolist()
    (['prompt', 'iou', 'difference', 'low', 'high'], ['box', 'kmedoids'])
    """
    key, setting = ["image", "object"], ["model", "prompt"]
    if missing := [name for name in (*key, "prompt", "iou") if name not in scores]:
        raise InputError(f"scores has no column {missing[0]!r}. Pass what `evaluate` returned.")
    scores = scores.assign(model=scores.get("model", ""))
    models, prompts = (scores[name].unique().tolist() for name in setting)
    if not (isinstance(baseline, tuple) or baseline in (*prompts, *models)):
        names = ", ".join(filter(None, [*prompts, *models]))
        raise InputError(f"baseline is {baseline!r}, but scores has only {names}.")
    if scores.duplicated([*key, *setting]).any():
        raise InputError(
            "scores has an object twice under one model and prompt. Give each model its own `name`."
        )
    ious = scores.pivot(index=key, columns=setting, values="iou")
    objects = pd.DataFrame({"dataset": USER_DATASET, "group": ious.index.get_level_values("image")})
    bootstrap, rows = Bootstrap(seed=SEED, student=True), []
    for own in scores[setting].drop_duplicates().itertuples(index=False, name=None):
        by_name = (own[0], baseline) if baseline in prompts else (baseline, own[1])
        base = baseline if isinstance(baseline, tuple) else by_name
        for model, prompt in (x for x in (own, base) if x not in ious or ious[x].isna().any()):
            of_model = f" of {model}" * (len(models) > 1)
            raise InputError(
                f"{prompt!r}{of_model} wasn't scored on every object, so it can't be paired."
            )
        differences = ious[own] - ious[base]
        interval = bootstrap.mean(differences, objects)
        means = ious[own].mean(), differences.mean()
        rows.append([*own, *means, interval.ci_low, interval.ci_high])
    table = pd.DataFrame(rows, columns=[*setting, "iou", "difference", "low", "high"])
    return table if len(models) > 1 else table.drop(columns="model")


def correlate(table: pd.DataFrame, measure: str = "cpr", score: str = "iou") -> pd.DataFrame:
    """Compute the Limits paper's rank correlations of a measure with IoU.

    Parameters
    ----------
    table : DataFrame
        One model's scores under one prompt from `evaluate`, merged with the table of `measure`.
    measure, score : str
        The two columns to correlate. The paper's score is `iou_oracle`.

    Returns
    -------
    DataFrame
        A row for each `statistic`, with its `value`, its 95% interval from `low` to `high`, and
        `n` objects. `kendall_tau` and `spearman_rho` are the paper's: objects are sorted by the
        measure and averaged in groups of five, which takes 21 objects or more. The two
        `_ungrouped` rows take the objects one by one.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> objects = samscope.measure(data, texture_network=None)
    >>> table = samscope.evaluate(data).merge(objects, on=["image", "object"])
    >>> samscope.correlate(table, "cpr", "iou_oracle")["statistic"].tolist()[:2]
    ['kendall_tau', 'spearman_rho']
    """
    if missing := [name for name in ("image", "object", measure, score) if name not in table]:
        raise InputError(f"table has no column {missing[0]!r}. Merge the scores and the measures.")
    if table.duplicated(["image", "object"]).any():
        raise InputError("table has an object twice. Pass the rows of one model and one prompt.")
    rows = table.dropna(subset=[measure, score]).sort_values(["image", "object"])
    columns = {"group": rows["image"], "measure": rows[measure], "iou": rows[score]}
    # Only a statistic that isn't returned needs the sizes.
    outcomes = pd.DataFrame(columns).assign(dataset=USER_DATASET, area=1, height=1, width=1)
    estimates = correlate_with_iou(outcomes, "measure", True, Bootstrap(seed=SEED))
    return pd.DataFrame(
        [(x, *astuple(estimates[x])) for x in (*RANK_STATISTICS, *UNGROUPED_STATISTICS)],
        columns=["statistic", "value", "low", "high", "n", "note"],
    )


def measure_objects(
    records: Iterable[ImageRecord],
    results: Cache | None,
    network: str | None = TEXTURE_NETWORK[1],
    **sizes: Any,
) -> pd.DataFrame:
    """Measure every object. `size` is its area at the size at which SAM sees the image."""
    settings = _MEASURE_SETTINGS | sizes
    reported = _REPORTED | {each.metric: each.column for each in chosen_settings(settings)}

    def measure_image(record: ImageRecord) -> list[Row]:
        # A user's images stand in for nothing, so only the texture network's label is kept.
        objects = measure_shapes([record], settings, SEED).assign(stand_ins="")
        if network:
            textures = measure_textures([record], load_stem(network), settings, SEED)
            objects = objects.drop(columns="stand_ins").merge(textures, on=OBJECT_KEY)
        objects = objects.rename(columns={column: name for name, column in reported.items()})
        return objects.assign(size=area_at_1024(objects)).to_dict("records")

    rows = []
    for record in track(records, "measure"):
        key = [code_hash(measure_objects), network, sizes, record.content, record.categories]
        make = partial(measure_image, record)
        rows += results.rows(key, make) if results else make()
    columns = ["dataset", "group", *OBJECT_COLUMNS, "size"]
    return pd.DataFrame(rows, columns=columns).sort_values(OBJECT_KEY, ignore_index=True)


def score_model(
    workspace: Workspace,
    weights: Weights | CustomModel,
    records: Sequence[ImageRecord],
    request: AuditRequest,
) -> Iterator[Row]:
    """Score a model under each prompt in turn, with a bar for each pass that has work to do."""
    scorer = Scorer(workspace, weights, Counts(*request.points), True, request.tile)
    methods = [METHODS[name] for name in request.prompts]
    if isinstance(weights, CustomModel):
        for record in track(records, f"prompts for {weights.name}"):
            yield from (row for method in methods for row in scorer.rows(record, method))
        return
    missing = [[each for each in records if not scorer.holds(each, method)] for method in methods]
    if any(missing):
        model = scorer.model()
        model.sam.encode(
            view
            for method, of_method in zip(methods, missing, strict=True)
            for record in of_method
            for view in model.views(record, of_boxes=method.name in BOX_PROMPTS)
        )
    for method, of_method in zip(methods, missing, strict=True):
        label = f"{method.name} prompts for {weights.name}"
        for record in track(of_method, label) if of_method else ():
            scorer.rows(record, method)
        for record in records:
            yield from scorer.rows(record, method)


def scores_table(rows: Iterable[Row]) -> pd.DataFrame:
    """Collect a scorer's rows in a table, in the order of their objects."""
    table = pd.DataFrame(rows, columns=REPORT_COLUMNS)
    return table.sort_values(OBJECT_KEY, kind="stable", ignore_index=True)


class Scorer:
    """Scores one model on one image at a time. It loads the model only when that is needed."""

    def __init__(
        self,
        workspace: Workspace,
        model: Weights | CustomModel,
        counts: Counts,
        is_cached: bool,
        tile: str | int,
        seed: int = SEED,
    ) -> None:
        self._workspace, self._model, self._counts, self._seed = workspace, model, counts, seed
        # Nothing shows when the `predict` of a user's own model has changed.
        is_known = isinstance(model, Weights)
        self._results = workspace.results("scores") if is_cached and is_known else None
        self._tile, self.model = tile, cache(partial(_load, workspace, model, tile, is_cached))

    def holds(self, record: ImageRecord, method: Method) -> bool:
        """Tell whether the cache has an image's rows under a prompt."""
        return bool(self._results and self._results.holds_rows(self._key(record, method)))

    def rows(self, record: ImageRecord, method: Method) -> list[Row]:
        """Return a row for each of an image's objects under a prompt."""
        make = partial(self._score, record, method)
        # A user's own function may change between calls, so its scores are never cached.
        if self._results and method is METHODS.get(method.name):
            rows = self._results.rows(self._key(record, method), make)
            return [row | {"model": self._model.name} for row in rows]
        return make()

    def _score(self, record: ImageRecord, method: Method) -> list[Row]:
        saliency = default_saliency(self._workspace.device.type) if method.needs_saliency else None
        options = Options(self._counts, self._seed, saliency=saliency)
        return score_image(record, method, self.model(), options)

    def _key(self, record: ImageRecord, method: Method) -> list[Any]:
        assert isinstance(self._model, Weights)
        model = [self._model.sha256, self._model.tuned_sha256, self._workspace.precision]
        prompt = [method.name, method.places_points and repr((self._counts, self._seed))]
        return [code_hash(Scorer), model, prompt, self._tile, record.content]


def _load(
    workspace: Workspace, model: Weights | CustomModel, tile: str | int, keep_embeddings: bool
) -> Any:
    if isinstance(model, Weights):
        return workspace.load_sam(model, tile, keep_embeddings)
    if keep_embeddings:
        model.cache_features(workspace.results("features"))
    return model


def score_image(
    record: ImageRecord, method: Method, model: Segmenter, options: Options
) -> list[Row]:
    """Score each object of an image, on the mask that a user with no ground truth would take."""
    options = replace(options, goal=max(CLICK_GOALS.values()), memo={})
    scores = evaluation.evaluate([record], method, model, options, keep=USUAL)
    asked = options.counts.total if method.places_points else 0
    stand_ins = [method.stand_in, options.saliency.stand_in if method.needs_saliency else ""]
    stand_ins += [INT8] if INT8 in model.stand_in else []
    rows = []
    for name, of_object in scores.groupby("object"):
        steps = of_object.to_dict("records")
        # A clicker is scored after as many clicks as the other methods have points.
        row = steps[:asked][-1] if method.is_interactive else steps[-1]
        placed, predicted = len(row["xs"]), decode_rle(row["mask"], record.shape)
        ground_truth, void = record.mask(name), record.void()
        is_short = placed < asked and not method.is_interactive
        row |= {f"iou_{each}": selected_iou(row, each) for each in SELECTIONS}
        row |= {f"predicted_iou_{each}": selected_predicted_iou(row, each) for each in CHOICES}
        row |= {
            "iou": row[f"iou_{row['selection']}"],
            "predicted_iou": row[f"predicted_iou_{row['selection']}"],
            "tolerant_f": tolerant_f(predicted, ground_truth, void),
            "boundary_iou": boundary_iou(predicted, ground_truth, void),
            "cldice": cldice(
                predicted if void is None else predicted & (ground_truth | ~void), ground_truth
            ),
            "points": placed,
            "note": f"only {placed} of {asked} points could be placed" if is_short else "",
            "stand_ins": merge_stand_ins(stand_ins),
        }
        row |= _clicks_to_goals(steps if method.is_interactive else [])
        rows.append({column: row[column] for column in REPORT_COLUMNS})
    return rows


def _clicks_to_goals(steps: Sequence[Row]) -> dict[str, float]:
    """Count the clicks that reached each goal, with NaN for a goal that was never reached."""
    ious = [selected_iou(step, step["selection"]) for step in steps[:MOST_CLICKS]]
    return {
        name: next((float(clicks) for clicks, iou in enumerate(ious, 1) if iou >= goal), math.nan)
        for name, goal in CLICK_GOALS.items()
    }


def _method(prompt: Any) -> Method:
    if callable(prompt):
        return strategy(getattr(prompt, "__name__", type(prompt).__name__), prompt)
    if prompt not in METHODS:
        raise InputError(
            f"prompts has {prompt!r}, which is neither a function nor one of {', '.join(METHODS)}."
        )
    return METHODS[prompt]
