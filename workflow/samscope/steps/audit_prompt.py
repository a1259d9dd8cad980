"""Score every object of an audit, with one model and one kind of prompt."""

from pathlib import Path

import pandas as pd

from samscope.audit.design import CLICK_GOALS
from samscope.audit.journal import Journal
from samscope.audit.prompting import Auditor
from samscope.datasets.object_set import OBJECT_KEY, Picture, read_object_set
from samscope.models.salience import Salience
from samscope.models.scoring import Scorer, open_store
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.prompting.design import FEEDBACK
from samscope.prompting.search import Counts
from samscope.scores import OUTPUT_COLUMNS
from samscope.seeds import stable_hash
from samscope.storage import read_json, write_table

_COLUMNS = [*OBJECT_KEY, *OUTPUT_COLUMNS, "selection", "mask", "boundary_iou", "points", "note"]


def run(
    object_set: Path,
    embedded: Path,
    weights: Path,
    salience: list[Path],
    out: Path,
    *,
    prompt: str,
    points: list[int],
    seed: int,
    code: str,
    device: str,
) -> None:
    scorer = Scorer.load(weights, device)
    network = Weights(**read_json(salience[0])) if salience else None
    saliency = Salience(network, scorer.decoder.device) if network else None
    auditor = Auditor(scorer, open_store(embedded), saliency, prompt, Counts(*points), seed)

    # An entry's key covers all that it depends on, so that no stale one is taken up.
    counts = None if prompt == "box" else points
    recipe = str([code, counts, seed, read_json(embedded), scorer.weights, network])

    def key(picture: Picture) -> int:
        masks = [picture.void_rle, *picture.objects, *picture.object_rles]
        return stable_hash(recipe, picture.image, picture.digest, *masks)

    pictures = read_object_set(object_set)
    journal = Journal(out.with_name(f".{out.stem}.journal"))
    missing = [picture for picture in pictures if key(picture) not in journal]
    for picture in track(missing, f"{prompt} prompts for {scorer.weights.name}"):
        journal[key(picture)] = auditor.score(picture)
    print(f"Scored {len(missing)} of {len(pictures)} images.")

    rows = [row for picture in pictures for row in journal[key(picture)]]
    stand_in = f"saliency from {network.stand_in}" if network else ""
    labels = "simulated clicks" if prompt == FEEDBACK else stand_in
    table = pd.DataFrame(rows, columns=[*_COLUMNS, *CLICK_GOALS])
    write_table(out, table.assign(model=scorer.weights.name, prompt=prompt, stand_ins=labels))
