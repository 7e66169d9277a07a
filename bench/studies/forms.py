"""Where the GCN's one-pass form and its layered form cross, and whether the planner picks well.

    python -m bench.studies.forms FILE.json

Each workload varies the standard graph. Both forms run in this process, and take turns.
"""

import json
import os
import sys
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from bench import suite
from tsallis_sparse.engine.forms import VARIABLE
from tsallis_sparse.measure import allocator
from tsallis_sparse.measure.steps import Looped
from tsallis_sparse.measure.timing import Stopwatch, burst_of
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.study.environment import describe_environment

_ROUNDS = 5
_SIZES = 600, 10_000, 100_000, 300_000, 1_000_000, 3_000_000
_CHANGES: list[dict[str, Any]] = [
    *({"hidden": hidden} for hidden in (8, 128)),
    {"method": "adaptive-q"},
    *({"degree": degree} for degree in (4, 20, 40)),
    *({"split": split} for split in ("2%/1%", "10%/1%", "60%/1%")),
    *({"features": features} for features in (2, 8, 16)),
    {"features": 16, "split": "2%/1%"},
    *({"classes": classes, "features": 4} for classes in (8, 16)),
    {"classes": 16, "features": 16},
    *({"degree_exponent": exponent} for exponent in (2.5, 2.1)),
]
_CASES = [{"nodes": nodes} for nodes in _SIZES]
_CASES += [{"nodes": nodes, **change} for nodes in (50_000, 2_000_000) for change in _CHANGES]


def compare(case: dict[str, Any]) -> dict[str, Any]:
    workload = Workload().varied(**case)
    data = workload.data()
    chosen = Looped(suite.prepare(workload, "native", data))
    is_one_pass = chosen.training.operands.train.slices is not None
    with mock.patch.dict(os.environ, {VARIABLE: str(int(not is_one_pass))}):
        other = Looped(suite.prepare(workload, "native", data))
    names = ["one-pass", "layered"][:: 1 if is_one_pass else -1]
    stopwatches = dict(zip(names, map(_stopwatch, (chosen, other)), strict=True))
    samples: dict[str, list[float]] = {name: [] for name in names}
    allocator.keep_freed_memory()
    for turn in range(_ROUNDS):
        for name in names[:: -1 if turn % 2 else 1]:
            samples[name].append(stopwatches[name].burst())
    allocator.return_freed_memory()
    speed_up = median(a / b for a, b in zip(samples["layered"], samples["one-pass"], strict=True))
    print(f"{case!s:64} one pass is {speed_up:.2f} times as fast; chosen: {names[0]}", flush=True)
    return {"workload": case, "chosen": names[0], "speed_up": speed_up, "samples": samples}


def _stopwatch(steps: Looped) -> Stopwatch:
    return Stopwatch(lambda count: burst_of(lambda: steps.take(count)), steps.details["period"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    allocator.restart_tuned("-m", "bench.studies.forms", sys.argv[1])
    found = {"command": "python -m bench.studies.forms", **describe_environment("cpu")}
    Path(sys.argv[1]).write_text(json.dumps(found | {"rows": list(map(compare, _CASES))}))
