"""Strong and weak scaling over processes, on this machine's CPU and over loopback."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from tsallis_sparse._util.threads import usable_cores
from tsallis_sparse._util.worker import Worker, WorkerError
from tsallis_sparse.engine.loop import scan_length
from tsallis_sparse.engine.timing import alternate
from tsallis_sparse.study.scale.grid import Point
from tsallis_sparse.study.scale.turns import start_worker
from tsallis_sparse.study.store import Record

_ROUNDS = 7
_MOST_STEPS = 20


class Team(NamedTuple):
    processes: int
    nodes: int


def by_processes(point: Point, counts: Sequence[int], seed: int, time_limit: float) -> list[Record]:
    """Strong scaling keeps the point's nodes. Weak scaling reaches them with the most processes.

    Every process has the same number of cores, and the teams take turns.
    """
    most, fewest = max(counts), min(counts)
    series = {
        "strong": [Team(count, point.nodes) for count in sorted(counts)],
        "weak": [Team(count, point.nodes * count // most) for count in sorted(counts)],
    }
    cores = max(1, usable_cores() // most)
    found = _measure(
        point, dict.fromkeys(series["strong"] + series["weak"]), seed, cores, time_limit
    )
    rows = []
    for scaling, teams in series.items():
        for team in teams:
            row = {"scaling": scaling, **team._asdict(), "cores_each": cores, **found[team]}
            row |= {"shares_cores": team.processes > usable_cores()}
            row |= dict.fromkeys(("speedup", "efficiency"))
            if row["status"] == found[teams[0]]["status"] == "ok":
                pairs = zip(found[teams[0]]["samples"], row["samples"], strict=True)
                speedup = median(a / b for a, b in pairs) * team.nodes / teams[0].nodes
                row |= {"speedup": speedup, "efficiency": speedup * fewest / team.processes}
            rows.append(row)
    return rows


def _measure(
    point: Point, teams: dict[Team, None], seed: int, cores: int, time_limit: float
) -> dict[Team, Record]:
    found: dict[Team, Record] = {team: {"status": "ok", "samples": []} for team in teams}
    workers: dict[Team, list[Worker]] = {}

    def ask(team: Team, method: str, arguments: Callable[[int], tuple[object, ...]]) -> list[Any]:
        """Nothing, once the team has failed."""
        try:
            for index, worker in enumerate(workers[team]):
                worker.deadline = time.monotonic() + time_limit * (1 + team.nodes / 1e6)
                worker.send(method, *arguments(index))
            return [worker.receive() for worker in workers[team]]
        except (WorkerError, TimeoutError) as error:
            found[team] = {"status": "failed", "cause": str(error)}
            while workers[team]:
                workers[team].pop().close()
            return []

    def start(team: Team) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        shared = address, point._replace(nodes=team.nodes), seed, team.processes
        if sent := ask(team, "start", lambda index: (*shared, index, _cores_of(index, cores))):
            found[team]["sent_bytes"] = max(sent)

    def burst(team: Team) -> None:
        steps = scan_length(_MOST_STEPS, team.nodes / team.processes)  # As `fit` takes them.
        if seconds := ask(team, "burst", lambda _: (steps,)):
            found[team]["samples"].append(max(seconds))

    with ExitStack() as stack:
        for team in teams:
            started = (start_worker("member:Member", "cpu") for _ in range(team.processes))
            workers[team] = [stack.enter_context(worker) for worker in started]
            start(team)
        alternate([partial(burst, team) for team in teams], _ROUNDS, warm_up=False)
        for team in teams:
            if peaks := ask(team, "peak_bytes", lambda _: ()):
                step = median(found[team]["samples"])
                found[team] |= {"step_seconds": step, "peak_bytes": max(peaks)}
    return found


def _cores_of(index: int, each: int) -> list[int]:
    """Empty where the system cannot hold a process to some."""
    usable = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return [usable[(index * each + i) % len(usable)] for i in range(each) if usable]
