"""From samples to verdicts, and from verdicts to an exit status."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from tsallis_sparse.measure.statistics import running_half_width

PASS, REGRESSION, CANNOT_JUDGE = 0, 1, 2
MIN_SAMPLES = 4


@dataclass(frozen=True)
class Margins:
    """How a 95% interval of a change for the worse is read."""

    worse_above: float  # All of it lies above this: a regression.
    fine_below: float  # All of it lies below this: a pass.
    must_exclude: float  # Otherwise inconclusive, which passes only if it lies below this.


TIME = Margins(0.02, 0.06, 0.15)  # As shares of the base's time.
ERROR = Margins(0.01, 0.01, 0.02)  # In absolute test error.


@dataclass(frozen=True)
class Finding:
    name: str
    unit: str
    base: float | str
    head: float | str
    verdict: str  # ok, better, regression, inconclusive or not compared
    status: int
    change: float | None = None
    interval: tuple[float, float] | None = None
    samples: list[object] = field(default_factory=list)


def judge_time(name: str, sessions: Sequence[Sequence[Sequence[float]]]) -> Finding:
    """`sessions` holds (base, head) seconds for each pair of bursts, for each pair of processes.

    A process keeps its luck with memory placement for life, so its bursts are not independent,
    and each pair of processes counts as one sample: the median of its paired ratios.
    """
    ratios = [median(math.log(head / base) for base, head in pairs) for pairs in sessions]
    change, low, high = map(math.expm1, _mean_and_interval(ratios))
    base, head = (median(pair[side] for pairs in sessions for pair in pairs) for side in (0, 1))
    verdict = _read_interval(low, high, TIME)
    return Finding(name, "seconds", base, head, *verdict, change, (low, high), list(sessions))


def judge_error(name: str, pairs: Sequence[Sequence[float]]) -> Finding:
    """`pairs` holds the (base, head) test errors of each seed."""
    change, low, high = _mean_and_interval([head - base for base, head in pairs])
    base, head = map(fmean, zip(*pairs, strict=True))
    verdict = _read_interval(low, high, ERROR)
    return Finding(name, "error", base, head, *verdict, change, (low, high), list(pairs))


def judge_amount(name: str, unit: str, base: int, head: int, tolerance: float) -> Finding:
    worse, better = head > base * (1 + tolerance), head < base * (1 - tolerance)
    verdict = ("regression", REGRESSION) if worse else ("better" if better else "ok", PASS)
    return Finding(name, unit, base, head, *verdict, head / base - 1 if base else None)


def judge_backend(name: str, base: str, head: str) -> Finding:
    if base == "native" != head:
        return Finding(name, "name", base, head, "regression", REGRESSION)
    return Finding(name, "name", base, head, "better" if head == "native" != base else "ok", PASS)


def judge_presence(name: str, in_base: bool, in_head: bool) -> Finding:
    """Of a method that a version lacks."""
    base, head = ("present" if present else "absent" for present in (in_base, in_head))
    verdict = ("regression", REGRESSION) if in_base else ("not compared", PASS)
    return Finding(name, "name", base, head, *verdict)


def exit_status(findings: Sequence[Finding]) -> int:
    statuses = {finding.status for finding in findings}
    return REGRESSION if REGRESSION in statuses else max(statuses, default=CANNOT_JUDGE)


def _mean_and_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The gate looks after every sample, so the interval must hold at all looks together."""
    mean = fmean(values)
    half_width = running_half_width(values) if len(values) >= MIN_SAMPLES else math.inf
    return mean, mean - half_width, mean + half_width


def _read_interval(low: float, high: float, margins: Margins) -> tuple[str, int]:
    if low > margins.worse_above:
        return "regression", REGRESSION
    if high < margins.fine_below:
        return "better" if high < -margins.worse_above else "ok", PASS
    return "inconclusive", PASS if high < margins.must_exclude else CANNOT_JUDGE
