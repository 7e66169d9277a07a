"""A folder's `scaling.json`: every sample, and what the last run made of them."""

import json
from pathlib import Path

from tsallis_sparse._util.files import replacing
from tsallis_sparse.study.store import Record

FORMAT = 2
SCALING = "scaling.json"
FINDINGS = ["points", "accuracy", "fits", "predictions", "processes"]  # Each is a list of rows.
FINDINGS += ["accuracy_predictions", "labels_needed"]
_REQUIRED = {"environment", "rates", "measured", "points", "accuracy", "fits", "predictions"}


def read_scaling(folder: Path) -> Record:
    path = folder / SCALING
    try:
        saved = json.loads(path.read_bytes())
        is_newer, lacks = saved["format"] > FORMAT, _REQUIRED - saved.keys()
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not from scale, or it is damaged; move it away") from error
    if is_newer:
        raise ValueError(
            f"{path} has format {saved['format']}, and this version reads up to {FORMAT}; "
            "upgrade tsallis-sparse"
        )
    if lacks:
        raise ValueError(f"{path} lacks {', '.join(sorted(lacks))}; move it away")
    if saved["format"] == 1:  # It had one kind of noise, one architecture, and no tuned baseline.
        for row in (*saved["points"], *saved["accuracy"]):
            row |= {"noise": "resample", "tuned": False, "architecture": "gcn"}
    return saved


def write_scaling(folder: Path, saved: Record) -> None:
    with replacing(folder / SCALING) as unfinished:
        unfinished.write_text(json.dumps(saved | {"format": FORMAT}) + "\n")
