"""The step that reads people's click logs from PointPrompt."""

from pathlib import Path

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.file_io import read_json
from samscope.core.messages import track
from samscope.core.paths import without_home
from samscope.core.table_files import write_csv, write_table
from samscope.datasets.entries import Skipped
from samscope.datasets.pointprompt import read_logs


def import_clicks(source: Path, out: Path, skipped: Path, *, dataset: str, subset: str) -> None:
    """Write a row for each step of each log of one data set, and list the unusable logs."""
    root = Path(read_json(source)["folder"])
    rows, left_out = [], []
    for log in track(read_logs(root, subset), f"read the logs of {dataset}"):
        if isinstance(log, Skipped):
            left_out.append((dataset, log.image, without_home(log.reason)))
            continue
        keys = {"image": log.image, "annotator": log.annotator}
        for step, (prompt, iou) in enumerate(zip(log.prompts, log.ious, strict=True)):
            rows.append({**keys, "step": step, "logged_iou": iou, **prompt.to_row()})
    if not rows:
        example = f" For example, {left_out[0][2]}" if left_out else ""
        raise InputError(f"datasets.{dataset} has no usable log in {root}.{example}")
    write_table(out, pd.DataFrame(rows))
    write_csv(skipped, pd.DataFrame(left_out, columns=["dataset", "image", "reason"]))
