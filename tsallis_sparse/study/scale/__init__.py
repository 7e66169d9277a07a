"""How the step's cost and the accuracy grow with the graph, for our back ends and for yours."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path

from tsallis_sparse._util.checks import check_count, check_name, real
from tsallis_sparse._util.constants import DEVICE_NAMES, SCALE_TIME_LIMIT
from tsallis_sparse.data.adjacency import MAX_NODES
from tsallis_sparse.study.store import Record

Numbers = float | Sequence[float] | None
_MOST_PROCESSES = 64


def scale(
    out: str | PathLike[str],
    *,
    nodes: int | Sequence[int] | None = None,
    eta: Numbers = None,
    method: str | Sequence[str] | None = None,
    degree: Numbers = None,
    degree_exponent: float | Sequence[float | None] | None = None,
    features: int | Sequence[int] | None = None,
    hidden: int | Sequence[int] | None = None,
    contender: str | Sequence[str] | None = None,
    predict: int | Sequence[int] = (),
    processes: int | Sequence[int] = (),
    seed: int = 0,
    seeds: int | None = None,
    device: str | None = None,
    time_limit: float = SCALE_TIME_LIMIT,
) -> Record:
    """Time the step along each axis, fit its laws, and write a page. It resumes what `out` holds.

    Args:
        out: The folder for `report.html`, `scaling.png`, `scaling.csv` and the samples.
        nodes, eta, method: These are crossed. None stands for the command's default list.
        degree, degree_exponent, features, hidden: These vary one at a time, around the base graph.
            One value sets the base graph, and `degree_exponent=[None]` is no power law.
        contender: Back ends, "jraph", "dense", or "FILE.py:FUNCTION" for a function from Â, a SciPy
            CSR array, to a pytree that has `@`. By default, all but your own.
        predict: Sizes for which to predict the step's time and memory, without running them.
        processes: Numbers of processes, for strong and weak scaling on this machine's CPU.
        seed, seeds: The first, and how many the accuracy has. By default that is 10 on a small
            graph, and 1 on a large one. With 0 nothing is trained.
        device: "cpu" or "gpu". By default, a GPU where JAX has one.
        time_limit: The seconds that a contender may take over one request, for each million nodes.

    Returns:
        What `--json` prints: `points`, `accuracy`, `fits`, `predictions` and `processes`, each a
        list of dicts.

    >>> base = dict(eta=0, method="shannon", degree=9, degree_exponent=[None], features=4, hidden=8)
    >>> found = ts.scale("runs/scale", nodes=[200, 400], contender="jraph", seeds=0, **base)
    >>> [point["status"] for point in found["points"]], found["fits"][0]["axis"]
    (['ok', 'ok'], 'nodes')
    """
    from tsallis_sparse.report.page import write_report

    axes: dict[str, object] = {"nodes": nodes, "eta": eta, "method": method, "degree": degree}
    axes |= {"degree_exponent": degree_exponent, "features": features, "hidden": hidden}
    found = measure(Path(out), axes, contender, predict, processes, seed, seeds, device, time_limit)
    write_report([Path(out)], Path(out))
    return found


def measure(
    out: Path,
    axes: Mapping[str, object],
    contenders: object,
    predict: object,
    processes: object,
    seed: int,
    seeds: int | None,
    device: str | None,
    time_limit: float,
    show: Callable[[float, str], None] = lambda *_: None,
) -> Record:
    """Checks all the arguments before it starts any process."""
    # Imported late, because a report needs only this package's `saved`.
    from tsallis_sparse.study.scale.grid import Grid, listed
    from tsallis_sparse.study.scale.measuring import Measuring
    from tsallis_sparse.study.scale.turns import BUILT_IN, digest_of

    grid, names, sizes = Grid(axes), listed(contenders or BUILT_IN), listed(predict)
    for name in names:
        digest_of(name)
    for size in sizes:
        check_count("a size to predict", size, 2, MAX_NODES)
    counts = list(dict.fromkeys(listed(processes)))
    for count in counts:
        check_count("--processes", count, 1, min(_MOST_PROCESSES, grid.axes["nodes"][-1] // 16))
    if counts and device == "gpu":
        raise ValueError("--processes measures on the CPU; leave out --device gpu")
    check_count("seed", seed, 0)
    check_count("--seeds", seeds or 0, 0, 10_000)
    real(above=0)("the time limit", time_limit)
    if device is not None:
        check_name("device", device, DEVICE_NAMES)
    measuring = Measuring(out, grid, list(dict.fromkeys(names)), device, seed, seeds, time_limit)
    return measuring.run(sizes, counts, show)
