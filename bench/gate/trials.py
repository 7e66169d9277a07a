"""Measure the gate itself, on a scratch clone: against no change, and against planted faults."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench.worker import ROOT


class Trial(NamedTuple):
    runs: int
    only: list[str]
    file: str = ""
    before: str = ""
    after: str = ""


# Each part of each kernel waits for 9% more, and the kernels are nine tenths of the step.
_PARTS = "void for_each_part(xla::ffi::ThreadPool& pool, Index parts, const Body& body) {"
_SLOWER = """void for_each_part(xla::ffi::ThreadPool& pool, Index parts, const Body& fast) {
  const auto body = [&](Index part) {
    const auto start = std::chrono::steady_clock::now();
    fast(part);
    const auto end = start + (std::chrono::steady_clock::now() - start) * 1.09;
    while (std::chrono::steady_clock::now() < end) {}
  };"""
_FORWARD = "  const Index parts = count_parts(forward_work(p), p.blocks);"
_STORED = """  std::vector<float> hidden(p.blocks * kBlock * p.hidden);
  asm volatile("" : : "r"(hidden.data()) : "memory");
"""
GENERATE = "    return generate(model, seed, train_count)\n"
SLOWER_GENERATION = "    generate(BlockModel(max(nodes // 12, 16)), seed, None)\n" + GENERATE
_PREDICT = "    scores.warn_of_collapse(data, predictions, name)\n"
_SPOIL = """    draws = np.random.default_rng(settings.seed).random(len(predictions))
    predictions[draws < 0.022] ^= 1
"""

TRIALS = {
    "no change": Trial(50, ["step/100k"]),
    "step 8% slower": Trial(
        10, ["step/100k"], "engine/backends/native/parallel.h", _PARTS, _SLOWER
    ),
    "generation slower": Trial(1, ["generation"], "data/sbm.py", GENERATE, SLOWER_GENERATION),
    "2 points less accurate": Trial(1, ["error"], "fitting.py", _PREDICT, _PREDICT + _SPOIL),
    "hidden matrix stored by XLA": Trial(
        1,
        ["memory"],
        "engine/backends/native/__init__.py",
        "pack=calls.pack,\n        mlp=calls.mlp,",
        "",
    ),
    "hidden matrix stored in C++": Trial(
        1, ["memory"], "engine/backends/native/cpu.cc", _FORWARD, _STORED + _FORWARD
    ),
    "compiled again for every fit": Trial(
        1, ["compilations"], "engine/step.py", "@lru_cache(maxsize=_KEPT_PROGRAMS)\n", ""
    ),
    "kernels not built": Trial(
        1, ["backend"], "engine/backends/native/CMakeLists.txt", "OR WIN32", "OR TRUE"
    ),
}


def run_trial(clone: Path, trial: Trial) -> list[dict[str, Any]]:
    subprocess.run(["git", "checkout", "--quiet", "."], cwd=clone, check=True)
    if trial.file:
        path = clone / "tsallis_sparse" / trial.file
        text = path.read_text().replace(trial.before, trial.after)
        path.write_text("#include <chrono>\n" * path.match("*.h") + text)
    saved, runs = clone.parent / "gate.json", []
    command = [sys.executable, "-m", "bench.gate", "HEAD", "--json", str(saved)]
    for _ in range(trial.runs):
        start = time.monotonic()
        done = subprocess.run(command + [f"--only={part}" for part in trial.only], cwd=clone)
        changes = {f["name"]: f["change"] for f in json.loads(saved.read_text())["findings"]}
        runs.append(
            {
                "exit": done.returncode,
                "seconds": round(time.monotonic() - start),
                "changes": changes,
            }
        )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--json", type=Path, default="results/gate.json", help="default: %(default)s"
    )
    parser.add_argument("--only", choices=TRIALS, help="repeat this trial, and keep the others")
    arguments = parser.parse_args()
    out, names = arguments.json, [arguments.only] if arguments.only else list(TRIALS)
    results = json.loads(out.read_text()) if arguments.only and out.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        for name in names:
            results[name] = run_trial(clone, TRIALS[name])
            out.write_text(json.dumps(results) + "\n")
    for name, runs in results.items():
        exits = [run["exit"] for run in runs]
        print(f"{name}:", ", ".join(f"exit {code} in {exits.count(code)}" for code in (0, 1, 2)))


if __name__ == "__main__":
    main()
