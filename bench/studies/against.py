"""The step against an earlier commit's, where the gate does not go. Run it on an idle machine.

    python -m bench.studies.against 146ec63 DATA > results/against.json

At each size both versions draw and prepare the graph, one after the other, and then take turns at
the step. So they do on the race's other workloads. It needs about 18 GB.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import median

from bench.gate.builds import Builder, commit_of
from bench.gate.checks import probes_of
from bench.peers.races import source
from bench.worker import Record, Worker
from tsallis_sparse.engine.timing import alternate
from tsallis_sparse.study.environment import describe_environment

SIZES = 4_000_000, 10_000_000, 40_000_000
RACES = "cora", "photo", "blogcatalog", "power-law-1m", "deep-169k"
_ROUNDS, _SECONDS = 5, 5


def turns(probes: list[Worker]) -> Record:
    pairs = alternate([partial(p.call, "burst") for p in probes], _ROUNDS, _SECONDS, warm_up=False)
    return {"speedup": median(before / now for before, now in pairs), "step_seconds": pairs}


def main(base: str, data: str) -> None:
    builder, commits = Builder("cpu"), {"base": commit_of(base), "head": commit_of(None)}
    packages = [builder.package(commit) for commit in commits.values()]
    found: Record = {}
    with probes_of(builder, packages) as probes:
        for race in RACES:
            for probe in probes:
                probe.call("load_race", race, source(race, Path(data), None))
            found[race] = turns(probes)
    for nodes in SIZES:
        with probes_of(builder, packages) as probes:
            costs = [probe.call("load_standard_step", nodes) for probe in probes]
            found[str(nodes)] = turns(probes) | dict(zip(commits, costs, strict=True))
    print(json.dumps({"commits": commits, "workloads": found} | describe_environment("cpu")))


if __name__ == "__main__":
    main(*sys.argv[1:])
