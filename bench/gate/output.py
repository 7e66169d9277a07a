"""The gate's findings as text, Markdown and JSON."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict

from bench.gate.verdicts import Finding
from bench.suite import Record
from tsallis_sparse._util.messages import duration, size

OUTCOMES = ("pass", "regression", "could not judge")
_HEADER = ["check", "base", "head", "change", "95% interval", "verdict"]
_SHOW: dict[str, Callable[..., str]] = {
    "seconds": duration,
    "bytes": size,
    "error": "{:.2%}".format,
}


def _cells(finding: Finding) -> list[str]:
    def change(value: float) -> str:
        return f"{100 * value:+.1f}" + (" points" if finding.unit == "error" else "%")

    show, interval = _SHOW.get(finding.unit, str), ""
    if finding.interval is not None:
        known = math.isfinite(finding.interval[1])
        interval = " to ".join(map(change, finding.interval)) if known else "too few samples"
    amount = "" if finding.change is None else change(finding.change)
    return [finding.name, show(finding.base), show(finding.head), amount, interval, finding.verdict]


def as_text(headline: str, findings: list[Finding]) -> str:
    rows = [_HEADER, *map(_cells, findings)] if findings else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), headline])


def as_markdown(headline: str, findings: list[Finding]) -> str:
    rows = [_HEADER, ["---"] * len(_HEADER), *map(_cells, findings)] if findings else []
    title = "` " + headline.replace("`", "'") + " `"  # It may quote a revision or an error.
    return "\n".join([f"**{title}**", "", *(f"| {' | '.join(row)} |" for row in rows)])


def as_json(facts: Record, findings: list[Finding]) -> str:
    listed = [asdict(finding) for finding in findings]
    for entry in listed:
        if entry["interval"] and not math.isfinite(entry["interval"][1]):
            entry["interval"] = None
    return json.dumps({"format": 1, **facts, "findings": listed}, allow_nan=False)
