"""Race the same training step against its peers on a CPU, in alternating rounds."""

import argparse
import fnmatch
import json
import os
import shutil
import sys
from pathlib import Path

from bench.contenders.registry import CONTENDERS
from bench.contenders.slices import INPUTS
from bench.peers.races import RACES, source
from bench.peers.rounds import Rounds
from bench.peers.tables import page, table
from bench.worker import Record
from tsallis_sparse.data.readers.planetoid import cache_folder
from tsallis_sparse.study.environment import describe_environment


def _python_for(text: str) -> dict[str, str]:
    pattern, _, python = text.partition("=")
    if not (names := fnmatch.filter(CONTENDERS, pattern)):
        raise argparse.ArgumentTypeError(f"no contender is named {pattern!r}")
    if not (found := shutil.which(python)):
        raise argparse.ArgumentTypeError(f"{python!r} is not a program")
    return dict.fromkeys(names, str(Path(found).absolute()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="*", choices=RACES, help="default: all; with none, only --markdown")
    add("--contenders", nargs="+", choices=CONTENDERS, help="default: all")
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add(
        "--data",
        type=Path,
        default=os.environ.get("TSALLIS_SPARSE_DATA") or None,
        help="the folder of public graphs (default: TSALLIS_SPARSE_DATA)",
    )
    add("--cora", help="its Planetoid folder (default: in --data, or else download)")
    add(
        "--python",
        type=_python_for,
        action="append",
        default=[],
        metavar="NAME=PYTHON",
        help="the Python for some contenders, as in 'pyg-*=env/bin/python'",
    )
    add("--inputs", choices=INPUTS, help="try another first layer for the hand-written contenders")
    add("--cache", type=Path, default=cache_folder() / "race", help="for compiled programs")
    add("--json", type=Path, help="save every sample here; part of a race is added to the file")
    add("--markdown", type=Path, help="write the tables of all those samples here")
    return parser


def _saved(arguments: argparse.Namespace) -> Record:
    """What the race adds to."""
    fresh = describe_environment("cpu") | {"compile_cache": "warm", "races": {}}
    whole = arguments.workloads is None and arguments.contenders is None
    if whole or not (arguments.json and arguments.json.exists()):
        return fresh
    saved = json.loads(arguments.json.read_text())
    same = ["compile_cache"]
    if arguments.workloads != []:  # Saved samples can be read on any machine.
        same += ["hardware", "versions"]
    if other := [key for key in same if saved.get(key) != fresh[key]]:
        raise ValueError(f"its {other[0]} is not this race's; name a new file")
    return saved


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.workloads == [] and not (arguments.json and arguments.json.exists()):
        parser.error("with no workloads, --json must name the samples to read")
    try:
        saved = _saved(arguments)
    except ValueError as error:
        parser.error(f"cannot use {arguments.json}: {error}")
    pythons = {name: python for given in arguments.python for name, python in given.items()}
    timed = arguments.workloads == []
    for workload in RACES if arguments.workloads is None else arguments.workloads:
        try:
            path = source(workload, arguments.data, arguments.cora)
        except NotImplementedError as reason:
            print(f"\n{workload} skipped: {reason}", flush=True)
            continue
        earlier = saved["races"].get(workload, {})
        first = [name for name in earlier if "skipped" not in earlier[name]][:1]
        names = list(dict.fromkeys([*first, *(arguments.contenders or CONTENDERS)]))
        cache = arguments.cache.resolve()
        rounds = Rounds(workload, arguments.rounds, cache, path, arguments.inputs, pythons)
        results = rounds.run(names)
        if first and "skipped" in results[first[0]]:
            sys.exit(f"error: the saved ratios are to {first[0]}: {results[first[0]]['skipped']}")
        timed |= any("skipped" not in result for result in results.values())
        kept = {name: r for name, r in earlier.items() if name not in results}
        saved["races"][workload] = results | kept
        print(f"\n## {workload}\n\n{table(saved['races'][workload])}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(saved) + "\n")
    if arguments.markdown and timed:
        arguments.markdown.write_text(page(saved))
    return 0 if timed else 2


if __name__ == "__main__":
    sys.exit(main())
