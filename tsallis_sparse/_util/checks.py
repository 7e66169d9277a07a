"""Checks on values, each with a one-line message that names the cause."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

Check = Callable[[str, Any], object]  # From a name and a value to that value in its usual type.


def check_name(what: str, name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(known)}")


def check_range(what: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and value != math.inf):
        wanted = f"in [{low:,}, {high:,}]" if high < math.inf else f"finite and at least {low:,}"
        raise ValueError(f"{what} must be {wanted}, not {value:,}")


def check_count(what: str, value: int, low: int, high: float = math.inf) -> None:
    if not isinstance(value, Integral):
        raise ValueError(f"{what} must be a whole number, not {value!r}")
    check_range(what, value, low, high)


def count(low: int, high: float = math.inf, what: str = "") -> Check:
    def check(name: str, value: int) -> int:
        check_count(f"the number of {what}" if what else name, value, low, high)
        return int(value)

    return check


def real(
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: float = -math.inf,
    below: float = math.inf,
    what: str = "",
) -> Check:
    def check(name: str, value: float) -> float:
        name = what or name
        if not isinstance(value, Real) and getattr(value, "shape", None) != ():
            raise ValueError(f"{name} must be a number, not {value!r}")
        number = float(value)
        check_range(name, number, max(low, above), min(high, below))
        if number in (above, below):
            side = "above" if number == above else "below"
            raise ValueError(f"{name} must be {side} {number:g}")
        return number

    return check


def one_of(known: Collection[str]) -> Check:
    def check(name: str, value: str) -> str:
        check_name(name, value, known)
        return str(value)

    return check


def flag(name: str, value: object) -> bool:
    if not isinstance(value, Integral | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def function(name: str, value: object) -> Callable[..., object]:
    if not callable(value):
        raise ValueError(f"{name} must be a function, not {value!r}")
    return value
