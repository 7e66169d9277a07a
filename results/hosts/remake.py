"""`train` on several test hosts: its memory, its traffic, and how each fault ends it.

    python results/hosts/remake.py results/hosts/hosts.json [faults] [traffic] [memory]

It needs root. The parts that are named are added to the file, and without names all are.
"""

import json
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import Popen, check_output
from typing import Any

import network

Record = dict[str, Any]

_COMMAND = "from tsallis_sparse.cli import main; raise SystemExit(main())"
_OTHER_VERSION = "import tsallis_sparse._util.version as v; v.find_version = lambda: '9.9'; "
_IDLE = "import jax, tsallis_sparse.cli.train; jax.devices('cpu')"
_DESCRIBE = """import json, tsallis_sparse.study.environment as e
print(json.dumps(e.describe_environment("cpu")))"""
_LAYERED = "import os; os.environ['TSALLIS_SPARSE_ONE_PASS'] = '0'; "
_HOSTS, _PATIENCE_SECONDS = 8, 120


def train(host: int, count: int, *flags: object, before: str = "") -> "Popen[str]":
    team = "--coordinator", f"{network.address_of(0)}:8476", "--process-id", host
    team_flags = (*team, "--processes", count, "--shards", count) if count > 1 else ()
    shared = "train", "--device", "cpu", "--method", "learned-q", "--eta", 0.4, "--json"
    return network.python_on(host, "-c", before + _COMMAND, *shared, *team_flags, *flags)


def finished(team: Sequence["Popen[str]"]) -> tuple[Record, list[int]]:
    """The record, and each process's peak."""
    peaks = []
    for process in team:  # What they print fits their pipes.
        _, status, usage = os.wait4(process.pid, 0)
        peaks.append(1024 * usage.ru_maxrss)
        if status:
            raise RuntimeError(process.communicate()[1])
    return json.loads(team[0].communicate()[0] or "{}"), peaks


def memory(nodes: int = 16_000_000) -> Record:
    found: Record = {
        "nodes": nodes,
        "idle_bytes": finished([network.python_on(0, "-c", _IDLE)])[1][0],
    }
    for count in (1, _HOSTS):
        start = time.monotonic()
        team = [train(host, count, "--nodes", nodes, "--steps", 5) for host in range(count)]
        record, peaks = finished(team)
        found[str(count)] = {name: record[name] for name in ("final_loss", "test_accuracy")}
        found[str(count)] |= {"peak_bytes": peaks, "seconds": time.monotonic() - start}
    alone, each = (max(found[str(n)]["peak_bytes"]) - found["idle_bytes"] for n in (1, _HOSTS))
    return found | {"share": each / alone}


def traffic(nodes: int = 1_000_000, fewer: int = 20, more: int = 60) -> Record:
    """Of the layered form. Two runs differ only in their steps, so all else cancels."""
    sent = {}
    for steps in (fewer, more):
        before = list(map(network.sent_bytes, range(_HOSTS)))
        flags = "--nodes", nodes, "--steps", steps
        finished([train(host, _HOSTS, *flags, before=_LAYERED) for host in range(_HOSTS)])
        sent[steps] = [network.sent_bytes(host) - count for host, count in enumerate(before)]
    added = [b - a for a, b in zip(sent[fewer], sent[more], strict=True)]
    a_node = [count / (more - fewer) / (nodes / _HOSTS) for count in added]
    return {"nodes": nodes, "sent_bytes_by_steps": sent, "bytes_a_step_and_own_node": a_node}


def endings(team: Sequence["Popen[str]"], since: float) -> list[Record]:
    seconds: dict[int, float] = {}
    while len(seconds) < len(team) and time.monotonic() - since < _PATIENCE_SECONDS:
        ended = (i for i, process in enumerate(team) if process.poll() is not None)
        seconds = dict.fromkeys(ended, round(time.monotonic() - since, 1)) | seconds
        time.sleep(0.05)
    rows = []
    for i, process in enumerate(team):
        process.kill()
        lines = process.communicate()[1].splitlines()  # Progress and files' names are left out.
        said = [
            line.partition(", from /")[0] for line in lines if not line.startswith(("step", "/"))
        ]
        rows.append({"seconds": seconds.get(i), "status": process.returncode, "said": said})
    return rows


def faults() -> Record:
    with tempfile.TemporaryDirectory() as scratch:
        return _while_starting(Path(scratch)) | _while_training(Path(scratch))


def _while_starting(scratch: Path) -> Record:
    for last in (2, 3):
        (scratch / f"{last}.csv").write_text(f"source,target\n0,1\n1,2\n{last},0\n2,3\n")
    (scratch / "nodes.csv").write_text("id,label\n0,a\n1,b\n2,a\n3,b\n")

    def on_graph(host: int) -> "Popen[str]":
        graph = (
            "--graph",
            scratch / f"{max(2, host + 1)}.csv",
            "--node-table",
            scratch / "nodes.csv",
        )
        return train(host, 3, *graph, "--split", "2/1")

    cases: dict[str, Callable[[], list[Popen[str]]]] = {
        "never joins": lambda: [train(h, 3, "--join-timeout", 5) for h in (0, 1)],
        "other settings": lambda: [train(h, 3, "--seed", h // 2) for h in range(3)],
        "other data": lambda: list(map(on_graph, range(3))),
        "other version": lambda: [
            train(h, 3, before=_OTHER_VERSION if h == 2 else "") for h in range(3)
        ],
    }
    return {name: endings(start(), time.monotonic()) for name, start in cases.items()}


def _while_training(scratch: Path) -> Record:
    """Each run resumes the one that the last fault ended, and is struck after its next save."""
    flags = "--nodes", 400_000, "--train-count", 2000, "--steps", 100_000_000, "--out", scratch
    strikes: dict[str, Callable[[list[Popen[str]]], None]] = {
        "process 2 killed": lambda team: team[2].kill(),
        "process 0 killed": lambda team: team[0].kill(),
        "SIGTERM": lambda team: team[1].send_signal(signal.SIGTERM),
        "cut link": lambda _: network.set_link(2, "down"),
    }

    def saves() -> list[float]:
        return [file.stat().st_mtime for file in scratch.glob("checkpoint-*.npz")]

    found = {}
    for name, strike in strikes.items():
        before, deadline = saves(), time.monotonic() + _PATIENCE_SECONDS
        team = [train(host, 3, *flags) for host in range(3)]
        while saves() == before and time.monotonic() < deadline:
            time.sleep(0.1)
        strike(team)
        found[name] = endings(team, time.monotonic())
    network.set_link(2, "up")
    return found | {"checkpoints left": len(saves())}


def main(path: str, *names: str) -> None:
    parts = {part.__name__: part for part in (faults, traffic, memory)}
    saved = json.loads(Path(path).read_text()) if Path(path).exists() else {}
    # In another process, because each one starts with the peak of the one that launched it.
    saved |= json.loads(check_output([sys.executable, "-c", _DESCRIBE])) | {"link": network.LINK}
    with network.hosts(_HOSTS):
        for name in names or parts:
            saved[name] = parts[name]()
            Path(path).write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
