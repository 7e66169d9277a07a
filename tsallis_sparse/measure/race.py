"""Contenders take turns on one workload, once they are seen to do the same work.

Their order reverses each round. One whose step takes over 0.1 s, and five times the fastest, stops
after three rounds. The tolerance grows with the nodes, since PyTorch's float32 sums over ten
million rows are off by 0.2%.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from tsallis_sparse._util.memory import available_bytes
from tsallis_sparse.measure.contender import Contender, Stopped, Timing
from tsallis_sparse.measure.worker import OUT_OF_MEMORY
from tsallis_sparse.measure.workloads import Workload

FirstStep = Mapping[str, ArrayLike]  # The loss, and each weight's gradient.
FEWEST_ROUNDS = 3
_TOLERANCE, _EXACT_NODES = 1e-3, 2e6  # Some add their float32 rows one by one, so beyond it grows.
_FAR_BEHIND, _PATIENCE_SECONDS = 5, 0.1


def race(
    contenders: Sequence[Contender],
    workload: Workload,
    rounds: int = 5,
    reference: Contender | None = None,
) -> list[Timing]:
    """Each must agree with the reference, which may be one of them, unless that does not run.

    Those that do not fit in memory together run in groups, each with the first contender. So a
    timing's `paired` holds the first one's samples of the same rounds.
    """
    room, expected, group = available_bytes(), None, list[Contender]()
    if reference is not None:
        with suppress(Stopped):
            reference.enter(workload)
            expected = reference.call("first_step")
            if reference not in contenders:
                reference.call("finish")

    def join(contender: Contender) -> None:
        with suppress(Stopped):
            if contender is not reference:
                contender.enter(workload)
            if contender.is_running:
                contender.timing["error"] = (
                    None if expected is None else check(contender, expected, workload)
                )
                group.append(contender)

    def make_room() -> None:
        _time(group, rounds)
        del group[1:]

    for contender in contenders:
        if len(group) > 1 and available_bytes() < room / 2:
            make_room()
        join(contender)
        if len(group) > 1 and contender.timing.get("cause") == OUT_OF_MEMORY:
            make_room()
            join(contender)
    if group and (len(group) > 1 or not group[0].timing.get("samples")):
        _time(group, rounds)
    _leave(group[:1])
    return [contender.timing for contender in contenders]


def take_turns(contenders: Sequence[Contender], rounds: int, seconds: float = 0) -> None:
    """Until both are reached, in the order A B, B A, A B, so that the machine's drift cancels.

    One that is slow and far behind stops early, unless it is the first.
    """

    def has_had_enough(contender: Contender) -> bool:
        own = contender.timing["samples"]
        if contender is contenders[0] or len(own) < FEWEST_ROUNDS:
            return False
        fastest = min(min(each.timing["samples"]) for each in contenders if each.is_running)
        return min(own) > max(_PATIENCE_SECONDS, _FAR_BEHIND * fastest)

    end, done = time.monotonic() + seconds, 0
    while done < rounds or time.monotonic() < end:
        for contender in contenders[:: -1 if done % 2 else 1]:
            if contender.is_running and not has_had_enough(contender):
                with suppress(Stopped):
                    contender.burst()
        done += 1


def check(contender: Contender, expected: FirstStep, workload: Workload) -> float:
    """Returns its error, or stops it as wrong."""
    error = disagreement(contender.call("first_step"), expected)
    if not error <= _TOLERANCE * max(1, workload.nodes / _EXACT_NODES):
        where = workload.file or f"{workload.nodes:,} nodes"
        cause = f"its loss or gradients differ from the reference's by {error:.2%}, at {where}"
        raise contender.stopped(Stopped("wrong", cause))
    return error


def disagreement(found: FirstStep, expected: FirstStep) -> float:
    """The largest relative error among the loss and the gradients. NaN stays NaN."""
    if {k: np.shape(v) for k, v in found.items()} != {k: np.shape(v) for k, v in expected.items()}:
        return np.inf
    errors = [
        np.linalg.norm(np.subtract(found[name], value)) / (np.linalg.norm(np.ravel(value)) or 1)
        for name, value in expected.items()
    ]
    return float(np.max(errors))


def _time(group: list[Contender], rounds: int) -> None:
    first = group[0].timing.get("samples", [])
    earlier = len(first)
    take_turns(group, rounds)
    for contender in filter(lambda each: each.is_running, group[1:]):
        contender.timing["paired"] = first[earlier:][: len(contender.timing["samples"])]
    _leave(group[1:])


def _leave(contenders: list[Contender]) -> None:
    for contender in contenders:
        if contender.is_running:
            with suppress(Stopped):
                contender.leave()
