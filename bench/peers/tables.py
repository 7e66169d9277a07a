"""The race's samples as Markdown."""

import numpy as np

from bench.worker import Record
from tsallis_sparse._util.messages import duration, size

_METHOD = (
    "Set-up runs from a graph in memory to a compiled step, in a fresh process after its imports, "
    "on a warm\ncompile cache: JAX's persistent one, or `torch.compile`'s. A whole run adds the "
    "preset's steps at the\nmedian step time. A ratio compares steps of the same rounds."
)


def page(saved: Record) -> str:
    hardware = saved["hardware"]
    parts = [f"# Against the peers\n\n{hardware['processor']}, {hardware['cores']} cores.", _METHOD]
    parts += [f"## {workload}\n\n{table(results)}" for workload, results in saved["races"].items()]
    return "\n\n".join(parts) + "\n"


def table(results: dict[str, Record]) -> str:
    timed = {name: result for name, result in results.items() if "skipped" not in result}
    skips = [
        f"- {name} skipped: {results[name]['skipped']}" for name in results if name not in timed
    ]
    if not timed:
        return "\n".join(skips)
    titles = ["Contender", "Step", f"Ratio to {next(iter(timed))} (range)", "Rounds", "Peak memory"]
    titles += ["Set-up, warm cache", "Whole run", "With"]
    rows = [titles, ["---"] * len(titles)]
    for name, result in sorted(timed.items(), key=lambda item: np.median(_ratios(item[1]))):
        step, ratios = np.median(result["step_seconds"]), _ratios(result)
        used = [f"{package} {version}" for package, version in result["versions"].items()]
        rows.append(
            [
                name,
                duration(step),
                f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})",
                str(len(ratios)),
                size(result["peak_bytes"]),
                duration(result["setup_seconds"]),
                duration(result["setup_seconds"] + result["steps"] * step),
                ", ".join(filter(None, [*used, result["inputs"]])),
            ]
        )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *skips]).rstrip()


def _ratios(result: Record) -> np.ndarray:
    return np.divide(result["step_seconds"], result["first_seconds"])
