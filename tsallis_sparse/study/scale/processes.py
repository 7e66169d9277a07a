"""Strong and weak scaling over processes, on this machine's CPU and over loopback."""

import itertools
import os
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import tsallis_sparse as ts
from tsallis_sparse._util.memory import room_check
from tsallis_sparse._util.threads import usable_cores
from tsallis_sparse.engine.joining import join
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.measure.contender import Contender, Stopped
from tsallis_sparse.measure.floor import sent_bytes
from tsallis_sparse.measure.race import race
from tsallis_sparse.measure.runner import Runner
from tsallis_sparse.measure.steps import Looped
from tsallis_sparse.measure.workloads import SPLIT_FIELDS, Workload
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.scale.grid import block_model
from tsallis_sparse.study.sources import Generated
from tsallis_sparse.study.store import Record

_ROUNDS = 7


def by_processes(point: Workload, counts: Sequence[int], time_limit: float) -> list[Record]:
    """Strong scaling keeps the point's nodes. Weak scaling reaches them with the most processes.

    Every process has the same number of cores, and the teams take turns.
    """
    most, fewest = max(counts), min(counts)
    series = {
        "strong": [(count, point.nodes) for count in sorted(counts)],
        "weak": [(count, point.nodes * count // most) for count in sorted(counts)],
    }
    cores, shapes = max(1, usable_cores() // most), dict.fromkeys(series["strong"] + series["weak"])
    with ExitStack() as stack:
        teams = [stack.enter_context(Team(*shape, cores, time_limit)) for shape in shapes]
        found = dict(zip(shapes, race(teams, point, _ROUNDS), strict=True))
    rows = []
    for scaling, own in series.items():
        for count, nodes in own:
            row = {"scaling": scaling, "processes": count, "nodes": nodes, "cores_each": cores}
            row |= {"shares_cores": count > usable_cores(), "speedup": None, "efficiency": None}
            first, timing = found[own[0]], found[count, nodes]
            if first["status"] == timing["status"] == "ok":
                pairs = zip(first["samples"], timing["samples"], strict=False)
                speedup = median(a / b for a, b in pairs) * nodes / own[0][1]
                row |= {"speedup": speedup, "efficiency": speedup * fewest / count}
            rows.append(row | timing)
    return rows


class Team(Contender):
    """Processes that take each step together. It answers with the largest of their answers."""

    def __init__(self, processes: int, nodes: int, cores: int, time_limit: float) -> None:
        super().__init__("auto")
        self._own_nodes, self._cores = nodes, cores
        options = "auto", "cpu", time_limit * (1 + nodes / 1e6), f"{__name__}:Member"
        self._members = [Contender(*options, has_room=room_check()) for _ in range(processes)]

    def enter(self, workload: Workload) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        for member in self._members:
            member.start()
        shared = address, workload.varied(nodes=self._own_nodes), len(self._members), self._cores
        joined = self._ask(lambda index, member: member.call("join", *shared, index))
        self.begin(max(joined, key=lambda found: found["sent_bytes"]))

    def call(self, method: str, *arguments: object) -> Any:
        return max(self._ask(lambda _, member: member.call(method, *arguments)))

    def close(self) -> None:
        for member in self._members:
            member.close()

    def _ask(self, ask: Callable[[int, Contender], Any]) -> list[Any]:
        try:
            with ThreadPoolExecutor(len(self._members)) as pool:
                return list(pool.map(ask, itertools.count(), self._members))
        except Stopped as stop:
            raise self.stopped(stop) from None


class Member(Runner):
    def load(self, name: str, device: str) -> None:
        """JAX must not start before the processes have joined."""

    def join(self, address: str, point: Workload, processes: int, cores: int, index: int) -> Record:
        if hasattr(os, "sched_setaffinity"):  # JAX has yet to start its threads.
            usable = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(
                0, [usable[(index * cores + i) % len(usable)] for i in range(cores)]
            )
        if processes > 1:
            join(address, address, "127.0.0.1", processes, index, shards=processes)
        given = (
            point.settings
            | point.given("eta", "noise", *SPLIT_FIELDS)
            | {"device": "cpu", "shards": processes}
        )
        data, run = Run.of(Generated(block_model(point)), given).own_task()
        step, state, operands, *_ = prepare_with(data, run.settings)
        self.steps = Looped(ts.Training(state, operands, step, run.settings.backend))
        return self.steps.details | {"sent_bytes": sent_bytes(state, operands, processes)}
