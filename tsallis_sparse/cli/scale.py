"""Runs `scale`."""

import json
import os
import sys
from argparse import Namespace

from tsallis_sparse._util.messages import printable, warn
from tsallis_sparse.cli.display import progress_bar
from tsallis_sparse.cli.flags import SCALE_SETTINGS
from tsallis_sparse.cli.options import noise_of
from tsallis_sparse.cli.report import write_and_print
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.cli.stop import FAILED, Stop
from tsallis_sparse.measure.workloads import AXES
from tsallis_sparse.report.page import write_report
from tsallis_sparse.scaling import scale

_OPTIONS = ["workload", "contender", "predict", "processes", "seed", "seeds", "device"]
_OPTIONS += ["time_limit", "loss", "architecture", "target_accuracy", *SCALE_SETTINGS]


def execute(arguments: Namespace) -> int:
    out, given = arguments.out, {name: getattr(arguments, name) for name in (*AXES, *_OPTIONS)}
    given["noise"] = arguments.noise and [noise_of(kind) for kind in arguments.noise]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Its workers share the card.
    start_jax(Namespace(device=arguments.device))
    try:
        with progress_bar() as show:
            found = scale(out, progress=show, report=False, **given)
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
        "{contender} is marked {status} for {architecture}: {cause}".format(**r) for r in faults
    ):
        warn(fault)
    for row in found["processes"]:
        if row["status"] != "ok":
            warn("{processes} processes failed at {nodes:,} nodes: {cause}".format(**row))
    for row in found["predictions"]:
        if row["doubt"] and row["step_seconds"]:
            warn(
                "the prediction for {contender} at {nodes:,} nodes may be far off for "
                "{architecture}: {doubt}".format(**row)
            )
    if not any(row["status"] == "ok" for row in found["points"]):
        raise Stop(FAILED, f"no step was timed: {found['points'][0]['cause']}")
    return 0
