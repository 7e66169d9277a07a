"""Which files each command writes, and a check of its `--out` before any work."""

import re
from argparse import Namespace
from pathlib import Path

from tsallis_sparse.study.outputs import PREDICTIONS, SUSPECTS
from tsallis_sparse.study.scale.saved import SCALING
from tsallis_sparse.study.store import RECORDS
from tsallis_sparse.study.traces import PROGRAM, TRACE

_REPORT = "report.html", "summary.csv", "benchmarks.csv", "changes.csv", "table.tex", "scaling.csv"
WRITES = {  # Without a report's figures, which never come alone.
    "train": (PREDICTIONS, SUSPECTS, "classes.csv", "model.npz", "record.json"),
    "audit": (PREDICTIONS, SUSPECTS),
    "predict": (PREDICTIONS,),
    "sweep": (RECORDS, *_REPORT),
    "scale": (SCALING, "report.html", "scaling.csv"),
    "report": _REPORT,
    "profile": (TRACE, PROGRAM),
}
_FILE_FLAGS = "graph", "node_table", "noisy_labels", "noise", "model", "verified"


def check_out(arguments: Namespace) -> None:
    """Refuses to replace an input, a folder or another command's result."""
    command = arguments.command
    if command not in WRITES or arguments.out is None:
        return
    out, names = arguments.out, WRITES[command]
    if command == "sweep" and (arguments.no_report or arguments.part):
        names = (RECORDS,)
    if command == "report" and out.resolve() in map(Path.resolve, arguments.folders):
        return  # It renews the report of the folder's own results, as it does without --out.
    for file in filter(Path.exists, (out / name for name in names)):
        if file.is_dir():
            raise ValueError(f"{file} is a folder, where a file is to be written")
        if any(each.exists() and each.samefile(file) for each in _inputs(arguments)):
            raise ValueError(f"{file} is an input, and would be replaced; name another --out")
        if (writer := _writer_of(file)) not in (None, command):
            raise ValueError(
                f"{file.parent} holds the results of {writer}, whose {file.name} would be lost; "
                "name another --out"
            )


def _writer_of(file: Path) -> str | None:
    """For the names that commands share. The files tell, so folders of any version are known."""
    if file.name == "report.html":
        if file.with_name(SCALING).exists():
            return "scale"
        return "sweep" if file.with_name(RECORDS).exists() else "report"
    if file.name not in (PREDICTIONS, SUSPECTS):
        return None
    with file.open(encoding="utf-8", errors="replace") as text:
        columns = set(re.findall(r"\w+", text.readline()))  # A spreadsheet may have saved it.
    if {"rank", "suspicion"} <= columns:
        return "audit" if "support" in columns else "train"
    if {"predicted", "confidence", "label"} <= columns:
        return "train" if "split" in columns else "audit"
    return "predict" if {"predicted", "confidence"} <= columns else None


def _inputs(arguments: Namespace) -> list[Path]:
    paths = []
    for flag in _FILE_FLAGS:
        given = getattr(arguments, flag, None) or []
        paths += [Path(each) for each in (given if isinstance(given, list) else [given])]
    return paths
