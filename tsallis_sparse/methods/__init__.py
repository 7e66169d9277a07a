"""One file a method: `half_q.py`, with a function `half_q`, is `--method half-q`.

Nothing lists them. `fixed_q.py` is the smallest. The folders hold the parts of the larger methods.

A longer method is marked `@method`, and declares its `first_stage`, so that `prepare` need not run
it. One that is more than a GCN returns `trainer.apply(predictor)`, so that its saved model gives
the same answers.
"""

import pkgutil
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from tsallis_sparse._util.checks import check_name
from tsallis_sparse._util.functions import name_of
from tsallis_sparse.settings import Method

_FILES = (module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)
METHODS = tuple(sorted(name.replace("_", "-") for name in _FILES))


MethodLike = str | Method | Callable[..., object]


def method(**traits: Any) -> Callable[[Callable[..., object]], Method]:
    """Marks a file's method. It takes `--q` if it has a default q, unless `takes_q` says not."""
    traits.setdefault("takes_q", "q" in traits)
    return lambda run: Method(run, run.__name__.replace("_", "-"), is_built_in=True, **traits)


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
