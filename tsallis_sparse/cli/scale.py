"""Runs `scale`."""

import json
import sys
from argparse import Namespace

from tsallis_sparse._util.messages import printable, warn
from tsallis_sparse.cli.display import progress_bar
from tsallis_sparse.cli.report import write_and_print
from tsallis_sparse.report.page import write_report
from tsallis_sparse.study.scale import measure
from tsallis_sparse.study.workloads import AXES

_OPTIONS = "predict", "processes", "seed", "seeds", "device", "time_limit"


def execute(arguments: Namespace) -> int:
    out, axes = arguments.out, {name: getattr(arguments, name) for name in AXES}
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    try:
        with progress_bar() as show:
            found = measure(out, axes, arguments.contender, show=show, **options)
    except KeyboardInterrupt:
        print(
            f"{printable(out)} holds the finished points; the same command resumes", file=sys.stderr
        )
        raise
    if arguments.json:
        write_report([out], out)
        print(json.dumps(found))
    else:
        write_and_print([out], out, tune=[])
    faults = (row for row in found["points"] if row["status"] in ("wrong", "failed"))
    for fault in dict.fromkeys(
        "{contender} is marked {status}: {cause}".format(**r) for r in faults
    ):
        warn(fault)
    for row in found["processes"]:
        if row["status"] != "ok":
            warn("{processes} processes failed at {nodes:,} nodes: {cause}".format(**row))
    for row in found["predictions"]:
        if row["doubt"] and row["step_seconds"]:
            warn(
                "the prediction for {contender} at {nodes:,} nodes may be far off: {doubt}".format(
                    **row
                )
            )
    return 0
