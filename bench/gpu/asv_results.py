"""Files measurements as asv does, so that asv and `tsallis-sparse report` read them."""

import itertools
import json
import math
import re
import time
from pathlib import Path

from bench.gpu.suite import CLASSES, KINDS
from bench.machine import slug
from bench.suite import Record
from tsallis_sparse._util.files import replacing
from tsallis_sparse._util.version import git, has_edits, sources_digest

_FORMAT = 2


def this_commit(given: str | None) -> str:
    """Where no commit holds this very code, a digest of the sources stands in for one."""
    if given is not None:
        if not re.fullmatch("[0-9a-f]{40}", given):
            raise ValueError(f"--commit takes the 40 digits of git rev-parse HEAD, not {given!r}")
        return given
    commit, folders = git("rev-parse", "HEAD"), ("bench", "tsallis_sparse")
    return commit if commit and not has_edits(*folders) else f"src-{sources_digest(*folders)}"


class AsvResults:
    """One commit on one machine. What an earlier run measured there stays until it is replaced."""

    def __init__(self, folder: Path, described: Record) -> None:
        hardware, versions, commit = (described[k] for k in ("hardware", "versions", "commit"))
        self.machine = {"cpu": hardware["processor"], "num_cpu": str(hardware["cores"])}
        if described["device"] == "gpu":  # The name that bench/gpu_machine.py gives.
            self.machine |= {"gpu": hardware["gpu"], "driver": hardware["driver"]}
            name = slug(f"{hardware['gpu']} driver {hardware['driver']}")
        else:
            name = slug(f"rehearsal on {hardware['processor']}")
        self.machine["machine"] = name
        python, jax = versions["python"].rpartition(".")[0], versions["jax"]
        environment = f"existing-py{python}-jax{jax}"
        self.path = folder / name / f"{commit[:8]}-{environment}.json"
        committed = git("show", "--no-patch", "--format=%ct", commit)
        self.saved: Record = _read(self.path) or {
            "version": _FORMAT,
            "commit_hash": commit,
            "date": 1000 * int(committed or time.time()),
            "env_name": environment,
            "env_vars": {"TSALLIS_BENCH_DEVICE": described["device"]},
            "python": python,
            "requirements": {"jax": jax},
            "params": self.machine | {"python": python, "jax": jax},
            "result_columns": ["result", "params", "version"],
            "results": {},
        }

    def add(self, benchmark: str, values: tuple[object, ...], value: float | None) -> None:
        """asv shows None as failed, and NaN, a point that was skipped or not reached, as n/a."""
        described = _describe(benchmark)
        grid = list(itertools.product(*CLASSES[benchmark].params))
        empty = [[math.nan] * len(grid), described["params"], described["version"]]
        if self.saved["results"].get(benchmark, [])[1:] != empty[1:]:  # Or of another version.
            self.saved["results"][benchmark] = empty
        measured = self.saved["results"][benchmark][0]
        measured[grid.index(values)] = value
        _write(self.path, self.saved)
        _write(self.path.with_name("machine.json"), self.machine | {"version": 1})
        index = self.path.parent.with_name("benchmarks.json")
        _write(index, _read(index) | {benchmark: described, "version": _FORMAT})


def _describe(benchmark: str) -> Record:
    owner, method = CLASSES[benchmark], benchmark.rpartition(".")[2]
    kind, unit = KINDS[method.partition("_")[0]]
    return {
        "name": benchmark,
        "code": "",
        "type": kind,
        "unit": getattr(getattr(owner, method), "unit", unit),
        "version": getattr(getattr(owner, method), "version", owner.version),
        "param_names": owner.param_names,
        "params": [list(map(repr, axis)) for axis in owner.params],
    }


def _read(path: Path) -> Record:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _write(path: Path, content: Record) -> None:
    with replacing(path) as unfinished:
        unfinished.write_text(json.dumps(content) + "\n")
