"""`samscope.audit`, which scores SAM on a user's images and writes the report.

An audit whose answer is already in its folder imports neither torch nor pandas, and ends at once.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from samscope.auditing.outputs import digest_outputs, replacing_outputs
from samscope.auditing.request import AuditRequest, checked_request
from samscope.core.errors import InputError
from samscope.core.file_io import read_json, write_json
from samscope.datasets.data_files import DataFiles, files_of
from samscope.methods.registry import CLICKS, METHODS
from samscope.workspace import Workspace, find_model

if TYPE_CHECKING:
    from samscope.datasets.user_data import Dataset

# Saliency needs a download of its own, and that is only a stand-in. One clicker is enough.
DEFAULT_PROMPTS = tuple(
    name for name, method in METHODS.items() if not method.needs_saliency and name != CLICKS
)


def audit(
    data: "Dataset | DataFiles",
    out: str | Path,
    *,
    model: Any = "vit_b",
    prompts: Sequence[str] = DEFAULT_PROMPTS,
    points: Sequence[int] = (5, 2),
    tile: str | int = "auto",
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Score SAM on labelled images and write a report, as `samscope audit` does.

    Finished work is cached in `out`. So a call that was stopped goes on where it was, and a call
    with a new prompt or model does only what is missing.

    Parameters
    ----------
    data : Dataset
        The labelled images, from `read_dataset`.
    out : str or Path
        The folder for report.html, answer.json, objects.csv, scores.csv and skipped.csv. A file
        of your own under one of these names is never replaced.
    model : str, Path, object or list
        One or more models, each as for `evaluate`.
    prompts : list of str
        Any of "box", "box_points", "feedback", "clicks" and the six point strategies. The default
        is all but "clicks" and "saliency".
    points : pair of int
        The numbers of inclusion and exclusion points.
    tile : {"auto", "off"} or int
        How a large image is cut up, as for `segment`.
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16", "int8"}
        The precision in which images are encoded.

    Returns
    -------
    dict
        The content of answer.json: the `recommended` setting, its `ties`, the `causes` of poor
        masks, the `answer` in words, its `summary`, and the `next` steps.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> answer = samscope.audit(data, "audit", prompts=["box"])
    >>> answer["recommended"]["prompt"], answer["objects"]
    ('box', 6)
    """
    files, out = files_of(data), Path(out).expanduser()
    request = checked_request(files, out, model, prompts, points, device, precision, tile)
    workspace = Workspace(out, device, precision)
    # Taken before the run, so that a file that changes during it is noticed next time.
    state = request.state()
    if not _is_finished(workspace, out, state):
        _run(request, workspace, state)
    answer = read_json(out / "answer.json")
    if not answer["objects"]:
        raise InputError(f"No object could be audited. {out / 'skipped.csv'} says why.")
    return answer


def _run(request: AuditRequest, workspace: Workspace, state: str) -> None:
    """Check the data and the models, and then do the work under the folder's lock."""
    from samscope.auditing.evaluation import measure_objects, score_model
    from samscope.auditing.report import write_report
    from samscope.datasets.reading import DatasetSummary
    from samscope.datasets.user_data import list_user_data, skipped_table
    from samscope.inference.custom_model import CustomModel

    files, out = request.files, request.out
    listing = list_user_data(files.images, files.masks, files.reading)
    own = {name: CustomModel(each, name) for name, each in request.own.items()}
    models = [find_model(name) for name in request.models if name not in own]
    listing = listing.for_models({each.name: each.photo_rules for each in models})
    workspace.check()
    refusal = f"Another audit is still working in {out}. Wait for it, or name another --out."
    with workspace.lock("audit", refusal):
        read = DatasetSummary(listing)
        print(read.summary(), end="\n\n", file=sys.stderr)
        records = sorted(read.records, key=lambda record: record.image)
        objects = measure_objects(records, workspace.results("objects"))
        by_name: dict[str, Any] = {each.name: each for each in models} | own
        scores = [
            row
            for name in request.models
            for row in score_model(workspace, by_name[name], records, request)
        ]
        ran_on = {"device": workspace.device.type, "precision": workspace.precision}
        skipped = skipped_table(read.skipped)
        with replacing_outputs(out) as drafts:
            write_report(drafts, request, models, records, objects, scores, skipped, ran_on)
        write_json(workspace.folder / "audit.json", {"state": state, "files": digest_outputs(out)})


def _is_finished(workspace: Workspace, out: Path, state: str) -> bool:
    """Tell whether the folder holds the outputs for this state, each as it was written."""
    with suppress(OSError, InputError):
        return read_json(workspace.folder / "audit.json") == {
            "state": state,
            "files": digest_outputs(out),
        }
    return False
