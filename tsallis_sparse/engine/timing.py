"""How steps are scanned and timed, by `fit`, the profiler and every benchmark.

The benchmarks load this file alone, to measure commits that lack it, so it imports only JAX.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax

Sample = TypeVar("Sample")


def scanned(step: Callable[[Any, Any], tuple[object, object]], count: int) -> jax.stages.Wrapped:
    """A jitted `(state, operands) -> (state, infos)` that takes `count` steps."""

    def steps(state: object, operands: object) -> tuple[object, object]:
        return jax.lax.scan(lambda now, _: step(now, operands), state, length=count)

    return jax.jit(steps)


def looped(step: Callable[[Any, Any], tuple[Any, Any]]) -> jax.stages.Wrapped:
    """A jitted `(state, operands, count) -> (state, last loss)`, compiled once for any count."""

    def steps(state: object, operands: object, count: int) -> object:
        def advance(_: int, carried: tuple[object, object]) -> tuple[object, object]:
            state, info = step(carried[0], operands)
            return state, info.loss

        return jax.lax.fori_loop(0, count, advance, (state, 0.0))

    return jax.jit(steps)


def seconds_a_call(call: Callable[[], object], at_least: float = 0) -> float:
    """The mean over one call, or over as many as fill `at_least` seconds. It waits for JAX."""
    start, calls = time.perf_counter(), 0
    while calls == 0 or time.perf_counter() - start < at_least:
        jax.block_until_ready(call())
        calls += 1
    return (time.perf_counter() - start) / calls


def alternate(
    bursts: Sequence[Callable[[], Sample]], rounds: int, seconds: float = 0, warm_up: bool = True
) -> list[list[Sample]]:
    """A row of samples for each round, until both `rounds` and `seconds` are reached.

    The order is A B, B A, A B and so on, so that a drift in the machine's speed cancels.
    """
    if warm_up:
        for burst in reversed(bursts):
            burst()
    rows: list[list[Sample]] = []
    end = time.monotonic() + seconds
    while len(rows) < rounds or time.monotonic() < end:
        if len(rows) % 2 == 0:
            rows.append([burst() for burst in bursts])
        else:
            rows.append([burst() for burst in reversed(bursts)][::-1])
    return rows
