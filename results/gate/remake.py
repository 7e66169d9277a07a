"""Measure the gate itself, on a scratch clone: against no change, and against planted faults.

Run it from the top of a clone, on an idle machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tsallis_sparse.study.store import Record


class Trial(NamedTuple):
    runs: int
    only: list[str]
    file: str = ""  # In the package.
    edits: Mapping[str, str] = {}  # From the text that is there to what replaces it.


# Each part of each kernel waits for 9% more.
_PARTS = "void for_each_part(ffi::ThreadPool& pool, Index parts, const Body& body) {"
_SLOWER = """void for_each_part(ffi::ThreadPool& pool, Index parts, const Body& fast) {
  const auto body = [&](Index part) {
    const auto start = std::chrono::steady_clock::now();
    fast(part);
    const auto end = start + (std::chrono::steady_clock::now() - start) * 1.09;
    while (std::chrono::steady_clock::now() < end) {}
  };"""
_INCLUDES = "#include <atomic>\n"
_FORWARD = "  const Index parts = count_parts(forward_work(p), p.blocks);"
_STORED = """  std::vector<float> hidden(p.blocks * kBlock * p.hidden);
  asm volatile("" : : "r"(hidden.data()) : "memory");
"""
_GENERATE = "    return generate(model, seed, train_count)\n"
_SLOWER_GENERATION = {
    _GENERATE: "    generate(BlockModel(max(nodes // 12, 16)), seed, None)\n" + _GENERATE
}
_PREDICT = "    scores.warn_of_collapse(data, predictions, name)\n"
_SPOIL = """    draws = np.random.default_rng(settings.seed).random(len(predictions))
    predictions[draws < 0.022] ^= 1
"""
_FUSED = "pack=calls.pack,\n        mlp=calls.mlp,"
_NATIVE = "engine/backends/native"

TRIALS = {
    "no change": Trial(50, ["step/100k"]),
    "kernels 9% slower": Trial(
        10,
        ["step/100k"],
        f"{_NATIVE}/parallel.h",
        {_PARTS: _SLOWER, _INCLUDES: _INCLUDES + "#include <chrono>\n"},
    ),
    "generation slower": Trial(1, ["generation"], "data/sbm.py", _SLOWER_GENERATION),
    "2 points less accurate": Trial(1, ["error"], "fitting.py", {_PREDICT: _PREDICT + _SPOIL}),
    "hidden matrix stored by XLA": Trial(1, ["memory"], f"{_NATIVE}/__init__.py", {_FUSED: ""}),
    "hidden matrix stored in C++": Trial(
        1, ["memory"], f"{_NATIVE}/cpu.cc", {_FORWARD: _STORED + _FORWARD}
    ),
    "compiled again for every fit": Trial(
        1, ["compilations"], "engine/step.py", {"@lru_cache(maxsize=_KEPT_PROGRAMS)\n": ""}
    ),
    "kernels not built": Trial(
        1, ["backend"], f"{_NATIVE}/CMakeLists.txt", {"OR WIN32": "OR TRUE"}
    ),
}


@contextmanager
def scratch_clone() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ".", clone], check=True)
        yield clone


def edited(path: Path, edits: Mapping[str, str]) -> str:
    """An edit that no longer fits is an error, or a trial would measure no change in silence."""
    text = path.read_text()
    for before, after in edits.items():
        if text.count(before) != 1:
            raise ValueError(f"{path.name} must hold {before!r} exactly once")
        text = text.replace(before, after)
    return text


def run_trial(clone: Path, trial: Trial) -> list[Record]:
    subprocess.run(["git", "checkout", "--quiet", "."], cwd=clone, check=True)
    if trial.file:
        path = clone / "tsallis_sparse" / trial.file
        path.write_text(edited(path, trial.edits))
    saved, runs = clone.parent / "gate.json", []
    command = [sys.executable, "-m", "bench.gate", "HEAD", "--json", str(saved)]
    for _ in range(trial.runs):
        start = time.monotonic()
        done = subprocess.run(command + [f"--only={part}" for part in trial.only], cwd=clone)
        changes = {f["name"]: f["change"] for f in json.loads(saved.read_text())["findings"]}
        seconds = round(time.monotonic() - start)
        runs.append({"exit": done.returncode, "seconds": seconds, "changes": changes})
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--json", type=Path, default="results/gate/trials.json", help="default: %(default)s"
    )
    parser.add_argument(
        "--only", nargs="+", choices=TRIALS, help="repeat these, and keep the others"
    )
    arguments = parser.parse_args()
    out, names = arguments.json, arguments.only or list(TRIALS)
    results = json.loads(out.read_text()) if arguments.only and out.exists() else {}
    with scratch_clone() as clone:
        for name in names:
            results[name] = run_trial(clone, TRIALS[name])
            out.write_text(json.dumps(results) + "\n")
    for name, runs in results.items():
        exits = [run["exit"] for run in runs]
        print(f"{name}:", ", ".join(f"exit {code} in {exits.count(code)}" for code in (0, 1, 2)))


if __name__ == "__main__":
    main()
