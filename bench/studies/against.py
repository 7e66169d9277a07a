"""The step against an earlier commit's, where the gate does not go. Run it on an idle machine.

    python -m bench.studies.against 146ec63 DATA results/against.json [WORKLOAD ...]

At each size both versions draw and prepare the graph, one after the other, and then take turns at
the step. So they do on the race's other workloads. The sizes or rows that are named are added to
the file, and without names all are. The largest needs about 18 GB.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import median

from bench.gate.builds import Builder, commit_of
from bench.gate.checks import probes_of
from bench.peers.races import RACES, source
from bench.worker import Record, Worker
from tsallis_sparse.engine.timing import alternate
from tsallis_sparse.study.environment import describe_environment

_ROWS = "cora", "photo", "blogcatalog", "power-law-1m", "deep-169k"
WORKLOADS = *_ROWS, "4000000", "10000000", "40000000"
_ROUNDS, _SECONDS = 5, 5


def turns(probes: list[Worker]) -> Record:
    pairs = alternate([partial(p.call, "burst") for p in probes], _ROUNDS, _SECONDS, warm_up=False)
    return {"speedup": median(before / now for before, now in pairs), "step_seconds": pairs}


def compare(probes: list[Worker], workload: str, data: Path) -> Record:
    if workload in RACES:
        for probe in probes:
            probe.call("load_race", workload, source(workload, data, None))
        return turns(probes)
    base, head = (probe.call("load_standard_step", int(workload)) for probe in probes)
    return turns(probes) | {"base": base, "head": head}


def main(base: str, data: str, out: str, *workloads: str) -> None:
    builder, commits = Builder("cpu"), {"base": commit_of(base), "head": commit_of(None)}
    packages = [builder.package(commit) for commit in commits.values()]
    path, environment = Path(out), describe_environment("cpu")
    found = json.loads(path.read_text()) if path.exists() else {}
    for workload in workloads or WORKLOADS:
        with probes_of(builder, packages) as probes:
            found[workload] = compare(probes, workload, Path(data)) | {"commits": commits}
        found[workload] |= environment
        path.write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
