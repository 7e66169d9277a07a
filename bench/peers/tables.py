"""The race's samples as Markdown."""

import numpy as np

from bench.suite import Record
from tsallis_sparse._util.messages import duration, size

_METHOD = (
    "Set-up runs from a graph in memory to a compiled step, in a fresh process after its imports, "
    "on a warm\ncompile cache: JAX's persistent one, or `torch.compile`'s. A whole run adds the "
    "preset's steps at the\nmedian step time. A ratio compares steps of the same rounds."
)


def as_markdown(saved: Record) -> str:
    hardware = saved["hardware"]
    parts = [f"# Against the peers\n\n{hardware['processor']}, {hardware['cores']} cores.", _METHOD]
    parts += [f"## {workload}\n\n{table(results)}" for workload, results in saved["races"].items()]
    return "\n\n".join(parts) + "\n"


def table(timings: dict[str, Record]) -> str:
    timed = {name: timing for name, timing in timings.items() if timing["status"] == "ok"}
    others = [
        f"- {name} {t['status']}: {t['cause']}" for name, t in timings.items() if name not in timed
    ]
    titles = ["Contender", "Step", f"Ratio to {next(iter(timed))} (range)", "Rounds", "Peak memory"]
    titles += ["Set-up, warm cache", "Whole run", "With"]
    rows = [titles, ["---"] * len(titles)]
    for name, timing in sorted(timed.items(), key=lambda item: np.median(_ratios(item[1]))):
        ratios, set_up = _ratios(timing), timing["setup_seconds"] + (timing["compile_seconds"] or 0)
        rows.append(
            [
                name,
                duration(timing["step_seconds"]),
                f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})",
                str(len(ratios)),
                size(timing["peak_bytes"]),
                duration(set_up),
                duration(set_up + timing["steps"] * timing["step_seconds"]),
                timing.get("uses", ""),
            ]
        )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *others]).rstrip()


def _ratios(timing: Record) -> np.ndarray:
    return np.divide(timing["samples"], timing.get("paired") or timing["samples"])
