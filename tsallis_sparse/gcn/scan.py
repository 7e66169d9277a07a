"""Many steps in one program. The benchmarks load this file alone, so it imports only JAX."""

from collections.abc import Callable
from typing import Any

import jax


def scanned(step: Callable[[Any, Any], Any], count: int) -> Any:
    """A jitted `(state, operands) -> (state, infos)` that takes `count` steps."""

    def steps(state: Any, operands: Any) -> Any:
        return jax.lax.scan(lambda now, _: step(now, operands), state, length=count)

    return jax.jit(steps)
