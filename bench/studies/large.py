"""The standard step beyond the caches, against an earlier commit. Run it on an idle machine.

    python -m bench.studies.large 146ec63 > results/large.json

For each size, both versions draw and prepare the graph, one after the other, then take turns at the
step. It needs about 18 GB.
"""

import json
import sys
from functools import partial
from statistics import median

from bench.gate.builds import Builder, commit_of
from bench.gate.checks import probes_of
from bench.worker import Record
from tsallis_sparse.engine.timing import alternate
from tsallis_sparse.study.environment import describe_environment

SIZES, ROUNDS = (4_000_000, 10_000_000, 40_000_000), 5


def main(base: str) -> None:
    builder, commits = Builder("cpu"), {"base": commit_of(base), "head": commit_of(None)}
    packages = [builder.package(commit) for commit in commits.values()]
    rows: list[Record] = []
    for nodes in SIZES:
        with probes_of(builder, packages) as probes:
            costs = [probe.call("load_standard_step", nodes) for probe in probes]
            pairs = alternate([partial(p.call, "burst") for p in probes], ROUNDS, warm_up=False)
        speedup = median(before / now for before, now in pairs)
        rows.append({"nodes": nodes, "speedup": speedup, "step_seconds": pairs})
        rows[-1] |= dict(zip(commits, costs, strict=True))
        print(rows[-1], file=sys.stderr)
    print(json.dumps({"commits": commits, "sizes": rows} | describe_environment("cpu")))


if __name__ == "__main__":
    main(*sys.argv[1:])
