"""Checks on settings, each with a one-line message that names the cause."""

import math
from collections.abc import Collection
from numbers import Integral


def check_name(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(known)}")


def check_range(what: str, value: float, low: float, high: float = math.inf) -> None:
    if not (math.isfinite(value) and low <= value <= high):
        wanted = f"in [{low:,}, {high:,}]" if high < math.inf else f"finite and at least {low:,}"
        raise ValueError(f"{what} must be {wanted}, not {value:,}")


def check_count(what: str, value: int, low: int, high: float = math.inf) -> None:
    if not isinstance(value, Integral):
        raise ValueError(f"{what} must be a whole number, not {value!r}")
    check_range(what, value, low, high)
