"""Does `make history` name the guilty commits, and no other, on a machine that is busy at times?"""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench.gate.trials import SLOWER_GENERATION, edited, scratch_clone
from tsallis_sparse.engine.timing import seconds_a_call
from tsallis_sparse.report.asv_results import read_results
from tsallis_sparse.study.environment import describe_environment

COMMITS = 12
_SPMM = "kernels().spmm(p, first_row(part), first_row(part + 1));"
_MLP = "kernels().mlp(p, w1.typed_data(), w2.typed_data(), z->typed_data(), scratch.data(), begin, "
# Two kernels, about half of the step, repeat a fifth of their work.
_SLOWER_STEP = {
    _SPMM: _SPMM + _SPMM.replace("(part + 1))", "(part) * 4 / 5 + first_row(part + 1) / 5)"),
    _MLP: f"{_MLP}begin + (end - begin) / 5);{_MLP}",
}
PLANTED = {  # By commit: its subject, a file of the package, and the edits.
    4: ("Slow the step", "engine/backends/native/cpu.cc", _SLOWER_STEP),
    9: ("Slow generation", "data/sbm.py", SLOWER_GENERATION),
}
_LOAD = """
import time, numpy
while True:
    numpy.sort(numpy.random.rand(5_000_000)) if time.time() % 300 < 150 else time.sleep(1)
"""


@contextmanager
def other_work() -> Iterator[None]:
    """For half of every five minutes."""
    with subprocess.Popen([sys.executable, "-c", _LOAD]) as process:
        try:
            yield
        finally:
            process.kill()


def make_commits(clone: Path) -> None:
    git = ["git", "-c", "user.name=trial", "-c", "user.email=trial"]
    for number in range(1, COMMITS + 1):
        subject, file, edits = PLANTED.get(number, (f"Add comment {number}", "__main__.py", {}))
        path = clone / "tsallis_sparse" / file
        path.write_text(edited(path, edits) if edits else f"{path.read_text()}# {number}\n")
        subprocess.run([*git, "commit", "--quiet", "--all", "-m", subject], cwd=clone, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/planted-history.json"))
    out = parser.parse_args().out
    with scratch_clone() as clone:
        subprocess.run(["git", "rm", "-r", "--quiet", "results/asv"], cwd=clone, check=True)
        make_commits(clone)
        own = [f"VENV={sys.prefix}", f"--old-file={sys.prefix}/.installed"]
        history = ["make", "history", f"RANGE=HEAD~{COMMITS}..", *own]
        with other_work():
            seconds = seconds_a_call(partial(subprocess.run, history, cwd=clone, check=True))
        with (clone / "runs/history-cpu/changes.csv").open(encoding="utf-8-sig") as file:
            changes = list(csv.DictReader(file))
        values: dict[str, list[float]] = {}
        for row in sorted(read_results(clone / "results/asv"), key=lambda row: row["order"]):
            values.setdefault(f"{row['benchmark']}({row['point']})", []).append(row["value"])
    found = {"seconds": round(seconds), "changes": changes, "values": values}
    out.write_text(json.dumps(describe_environment("cpu") | found) + "\n")


if __name__ == "__main__":
    main()
