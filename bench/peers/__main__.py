"""Race the same training step against its peers on a CPU, in alternating rounds."""

import argparse
import fnmatch
import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from bench.contenders.names import NAMES, full_name
from bench.contenders.problem import INPUTS_VARIABLE
from bench.contenders.slices import INPUTS
from bench.peers.tables import as_markdown, table
from bench.releases import PRELUDE, ROOT
from bench.suite import Record
from tsallis_sparse._util.memory import room_check
from tsallis_sparse.data.readers.planetoid import cache_folder
from tsallis_sparse.measure.contender import Contender, Timing, compile_cache
from tsallis_sparse.measure.race import race
from tsallis_sparse.measure.workloads import DATA_VARIABLE, WORKLOADS, Workload
from tsallis_sparse.settings import PRESETS
from tsallis_sparse.study.environment import describe_environment

_FORMAT = 2
_CHOICES = f"{', '.join(NAMES)}, or FILE.py:FUNCTION"


class _WithWarmCache(Contender):
    """A process that had to compile is replaced by a fresh one, which finds the cache warm."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self._cache = arguments.cache.resolve()
        variables = compile_cache(self._cache) | {INPUTS_VARIABLE: arguments.inputs or ""}
        options: Record = {"environment": variables, "has_room": room_check()}
        for pythons in filter(lambda given: name in given, arguments.python):
            variables["PYTHONPATH"] = str(ROOT)
            options |= {"python": pythons[name], "prelude": PRELUDE}
        super().__init__(full_name(name), **options)

    def enter(self, workload: Workload) -> None:
        print(f"starting {Path(self.name).name}", file=sys.stderr)
        cached = set(self._cache.rglob("*"))
        super().enter(workload)
        if not set(self._cache.rglob("*")) <= cached:
            self.close()
            super().enter(workload)
        self.timing["steps"] = PRESETS["noisygl" if workload.file else "sbm"]["steps"]

    def leave(self) -> None:
        super().leave()
        self.close()


def _race(workload: Workload, names: list[str], arguments: argparse.Namespace) -> dict[str, Timing]:
    with ExitStack() as stack:
        contenders = [stack.enter_context(_WithWarmCache(name, arguments)) for name in names]
        timings = race(contenders, workload, arguments.rounds, reference=contenders[0])
    return dict(zip(names, timings, strict=True))


def _contender(name: str) -> str:
    if name not in NAMES and not Path(name.rpartition(":")[0]).is_file():
        raise argparse.ArgumentTypeError(f"{name!r} is unknown; choose from {_CHOICES}")
    return name


def _python_for(text: str) -> dict[str, str]:
    pattern, _, python = text.partition("=")
    if not (names := fnmatch.filter(NAMES, pattern)):
        raise argparse.ArgumentTypeError(f"no contender is named {pattern!r}")
    if not (found := shutil.which(python)):
        raise argparse.ArgumentTypeError(f"{python!r} is not a program")
    return dict.fromkeys(names, str(Path(found).absolute()))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="*", choices=WORKLOADS, help="default: all; none only reads --json")
    add("--contenders", nargs="+", type=_contender, help=f"{_CHOICES} (default: all)")
    add("--rounds", type=int, default=15, help="default: %(default)s")
    add("--data", help=f"the folder of public graphs (default: {DATA_VARIABLE})")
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
    fresh = describe_environment("cpu") | {"format": _FORMAT, "races": {}}
    whole = arguments.workloads is None and arguments.contenders is None
    if whole or not (arguments.json and arguments.json.exists()):
        return fresh
    saved = json.loads(arguments.json.read_text())
    same = ["format"]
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
    if arguments.data:
        os.environ[DATA_VARIABLE] = arguments.data
    for name in WORKLOADS if arguments.workloads is None else arguments.workloads:
        earlier = saved["races"].get(name, {})
        names = list(dict.fromkeys([*list(earlier)[:1], *(arguments.contenders or NAMES)]))
        timings = _race(WORKLOADS[name], names, arguments)
        if (first := timings[names[0]])["status"] != "ok":  # All ratios are to it.
            print(f"\n{name} {first['status']}, as {names[0]} was: {first['cause']}", flush=True)
            continue
        saved["races"][name] = earlier | timings
        print(f"\n## {name}\n\n{table(saved['races'][name])}", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(saved) + "\n")
    if arguments.markdown:
        arguments.markdown.write_text(as_markdown(saved))
    statuses = {each["status"] for timings in saved["races"].values() for each in timings.values()}
    return 1 if "wrong" in statuses else 0 if statuses else 2


if __name__ == "__main__":
    sys.exit(main())
