"""The workloads of the race."""

from typing import Any

RACES: dict[str, dict[str, Any]] = {
    "sbm-1m": {"nodes": 1_000_000},
    "wide-100k": {"nodes": 100_000, "features": 64, "hidden": 128, "classes": 16},
    "power-law-1m": {"nodes": 1_000_000, "degree_exponent": 2.5},
    "sbm-600": {"nodes": 600},
    "cora": {},
}
