"""Does `make history` name the guilty commits, and no other, on a machine that is busy at times?"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.gate.trials import GENERATE, SLOWER_GENERATION
from bench.worker import ROOT
from tsallis_sparse.report.asv_results import read_results
from tsallis_sparse.study.environment import describe_environment

COMMITS = 12
_SPMM = "kernels().spmm(p, first_row(part), first_row(part + 1));"
_MLP = "kernels().mlp(p, w1.typed_data(), w2.typed_data(), z->typed_data(), scratch.data(), begin, "
# By commit: its subject, and its edits. Two kernels, about half of the step, repeat a fifth.
PLANTED = {
    4: (
        "Slow the step",
        "engine/backends/native/cpu.cc",
        {
            _SPMM: _SPMM
            + _SPMM.replace("(part + 1))", "(part) * 4 / 5 + first_row(part + 1) / 5)"),
            _MLP: f"{_MLP}begin + (end - begin) / 5);{_MLP}",
        },
    ),
    9: ("Slow generation", "data/sbm.py", {GENERATE: SLOWER_GENERATION}),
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
        text = (path := clone / "tsallis_sparse" / file).read_text()
        for before, after in edits.items():
            text = text.replace(before, after)
        path.write_text(text + f"# {number}\n" * (not edits))
        subprocess.run([*git, "commit", "--quiet", "--all", "-m", subject], cwd=clone, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/planted-history.json"))
    out = parser.parse_args().out
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "rm", "-r", "--quiet", "results/asv"], cwd=clone, check=True)
        make_commits(clone)
        own = [f"VENV={sys.prefix}", f"--old-file={sys.prefix}/.installed"]
        start = time.monotonic()
        with other_work():
            subprocess.run(
                ["make", "history", f"RANGE=HEAD~{COMMITS}..", *own], cwd=clone, check=True
            )
        with (clone / "runs/history-cpu/changes.csv").open(encoding="utf-8-sig") as file:
            changes = list(csv.DictReader(file))
        values: dict[str, list[float]] = {}
        for row in sorted(read_results(clone / "results/asv"), key=lambda row: row["order"]):
            values.setdefault(f"{row['benchmark']}({row['point']})", []).append(row["value"])
    found = {"seconds": round(time.monotonic() - start), "changes": changes, "values": values}
    out.write_text(json.dumps(describe_environment("cpu") | found) + "\n")


if __name__ == "__main__":
    main()
