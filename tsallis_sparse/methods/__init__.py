"""One file a method: `half_q.py`, with a function `half_q`, is `--method half-q`.

Nothing lists them. `fixed_q.py` is the smallest. The folders hold the parts of the larger methods.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from typing import Any

from tsallis_sparse._util.checks import check_name
from tsallis_sparse._util.constants import LOWEST_LEARNED_Q
from tsallis_sparse._util.functions import name_of

_FILES = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
METHODS = tuple(sorted(name.replace("_", "-") for name in _FILES))


@dataclass(frozen=True)
class Method:
    """`run(trainer, data)` returns a `Fit`, or [nodes, K] probabilities."""

    run: Callable[..., object]
    name: str
    # From the same arguments, the `Stage` that it trains first. Without it, `prepare` must run it.
    first_stage: Callable[..., Any] | None = None
    q: float | None = None  # The default.
    takes_q: bool = True
    learns_q: bool = False  # By the training loss.
    adapts_q: bool = False  # By held-out labels.
    own_loss: bool = False  # Then a user's loss has no place in it.
    stages: int = 1  # Calls of `trainer.train`, for the progress bar.
    every_node: bool = False  # Whether a stage trains on all nodes, for the memory check.
    whole_graph: bool = False  # Whether it reads edges other than through `trainer.graph`.
    noisygl_steps: int | None = None  # Under that preset, where NoisyGL gives it more than a GCN.
    revision: int = 0  # Raised when its results change on purpose, which sets old records apart.

    def own_steps(self, preset: str) -> int | None:
        return self.noisygl_steps if preset == "noisygl" else None

    def starting_q(self, q: float | None) -> float | None:
        if q is None or q == self.q:
            return self.q
        if not self.takes_q:
            own = "no q" if self.q is None else f"q = {self.q:g}"
            raise ValueError(f"method {self.name} has {own}; use fixed-q for q = {q}")
        if self.adapts_q and q > 1:
            raise ValueError(f"the q of {self.name} must start at 1 or below, not at {q}")
        return q if not self.learns_q else checked_learned_q(q)

    @property
    def takes_balanced(self) -> bool:
        return self.adapts_q or not self.own_loss

    @property
    def is_plain(self) -> bool:
        """Whether it is one GCN on the graph as it is, with the Tsallis loss."""
        return self.stages == 1 and not (self.own_loss or self.whole_graph)

    @property
    def is_built_in(self) -> bool:
        return self.name in METHODS and find_method(self.name) is self


MethodLike = str | Method | Callable[..., object]


def method(**traits: Any) -> Callable[[Callable[..., object]], Method]:
    """Marks a file's method. It takes `--q` if it has a default q, unless `takes_q` says not."""
    traits.setdefault("takes_q", "q" in traits)
    return lambda run: Method(run, run.__name__.replace("_", "-"), **traits)


def one_stage(**traits: Any) -> Callable[[Callable[..., object]], Method]:
    """As `method`, for a function that returns the only `Stage` to train."""

    def mark(stage: Callable[..., object]) -> Method:
        run = wraps(stage)(lambda trainer, data: trainer.run(stage(trainer, data)))
        return method(first_stage=stage, **traits)(run)

    return mark


def find_method(given: MethodLike) -> Method:
    """By its name, or from a user's function."""
    if isinstance(given, Method):
        return given
    if callable(given):
        return Method(given, name_of(given))
    check_name("method", given, METHODS)
    name = given.replace("-", "_")
    return getattr(import_module(f"{__name__}.{name}"), name)


def adapts_q(name: str) -> bool:
    """Of a method that a record names, which may be a user's."""
    return name in METHODS and find_method(name).adapts_q


def checked_learned_q(q: float) -> float:
    if not LOWEST_LEARNED_Q < q < LOWEST_LEARNED_Q + 1:
        raise ValueError(f"a learned q must start strictly between 0.3 and 1.3, not at {q}")
    return q
