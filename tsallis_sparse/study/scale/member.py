"""One process of a team, in the worker that `processes` starts for it."""

import os
from functools import partial

from tsallis_sparse._util import memory
from tsallis_sparse.engine.joining import join
from tsallis_sparse.engine.timing import looped, seconds_a_call
from tsallis_sparse.fitting import prepare_with
from tsallis_sparse.study.floor import sent_bytes
from tsallis_sparse.study.runs import Run
from tsallis_sparse.study.scale.grid import Point
from tsallis_sparse.study.sources import Generated


class Member:
    def start(
        self, address: str, point: Point, seed: int, processes: int, index: int, cores: list[int]
    ) -> int:
        """Returns the bytes that it sends in a step."""
        if cores:
            os.sched_setaffinity(0, cores)  # JAX has yet to start its threads.
        if processes > 1:
            join(address, address, "127.0.0.1", processes, index, shards=processes)
        given = {"eta": point.eta, "method": point.method, "hidden": point.hidden, "seed": seed}
        run = Run.of(Generated(point.graph), given | {"device": "cpu", "shards": processes})
        data, run = run.own_task()
        step, state, operands, *_ = prepare_with(data, run.settings)
        self._steps = partial(looped(step), state, operands)
        self.burst(1)
        return sent_bytes(state, operands, processes)

    def burst(self, steps: int) -> float:
        return seconds_a_call(partial(self._steps, steps)) / steps

    def peak_bytes(self) -> int:
        return memory.peak_host_bytes()
