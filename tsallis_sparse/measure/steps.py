"""The steps that a contender takes."""

from typing import Any, Protocol

import jax
import numpy as np
import optax

import tsallis_sparse as ts
from tsallis_sparse.measure.timing import timed

_ADAPTIVE_PERIOD = 4  # Steps, of which one moves q.


class Steps(Protocol):
    def take(self, count: int) -> None:
        """Take so many steps, and wait for them."""

    def first_step(self) -> dict[str, Any]:
        """From the first weights: the loss, and each weight's gradient as Adam receives it."""


class Looped:
    """A jitted step in a compiled loop, which is how `fit` runs it."""

    def __init__(self, training: "ts.Training", savings: str | None = None) -> None:
        def loop(state: Any, operands: Any, count: int) -> Any:
            def advance(_: int, carried: Any) -> Any:
                state, info = training.step(carried[0], operands)
                return state, info.loss

            return jax.lax.fori_loop(0, count, advance, (state, np.float32(0)))

        self.training, arguments = training, (training.state, training.operands, 1)
        self.compiled, compile_seconds = timed(lambda: jax.jit(loop).lower(*arguments).compile())
        usage = self.compiled.memory_analysis()
        self.temporary_bytes = usage and usage.temp_size_in_bytes
        adapts = getattr(training.operands, "held_out", None) is not None
        self._start = training.state
        if adapts:  # A run finds its first q once, at step 0, and so no sample should.
            self._start = self._start._replace(step=self._start.step + _ADAPTIVE_PERIOD)
        is_fused = getattr(training.operands, "graph", None) is None
        self.details: dict[str, Any] = {
            "compile_seconds": compile_seconds,
            "step_bytes": usage and usage.argument_size_in_bytes + usage.temp_size_in_bytes,
            "period": _ADAPTIVE_PERIOD if adapts else 1,
            "savings": savings or ("all" if is_fused else "none"),
        }

    def take(self, count: int) -> Any:
        return jax.block_until_ready(self.compiled(self._start, self.training.operands, count))

    def first_step(self) -> dict[str, Any]:
        state, loss = self.compiled(self.training.state, self.training.operands, 1)
        moments = optax.tree_utils.tree_get(state.optimizer, "mu")
        named = moments if isinstance(moments, dict) else named_weights(moments)
        return {"loss": float(loss), **{name: 10 * np.asarray(m) for name, m in named.items()}}


def named_weights(params: Any) -> dict[str, np.ndarray]:
    """A GCN's as w1, b1, w2 and so on, others by their paths, and q_raw where q is learned."""
    named, weights = {"q_raw": params.q_raw}, params.weights
    if callable(getattr(weights, "layers", None)):
        for number, (matrix, bias) in enumerate(weights.layers(), 1):
            named |= {f"w{number}": matrix, f"b{number}": bias}
    else:
        for path, leaf in jax.tree.leaves_with_path(weights):
            named[jax.tree_util.keystr(path, simple=True, separator=".")] = leaf
    return {name: np.asarray(value) for name, value in named.items() if value is not None}
