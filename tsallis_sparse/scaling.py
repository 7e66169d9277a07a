"""How the step's cost and the accuracy grow with the graph, for our back ends and for yours."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tsallis_sparse._util.checks import check_count, check_name, real
from tsallis_sparse._util.constants import DEVICE_NAMES, SCALE_TIME_LIMIT
from tsallis_sparse.data.adjacency import MAX_NODES
from tsallis_sparse.measure import rivals
from tsallis_sparse.measure.rivals import BUILT_IN
from tsallis_sparse.measure.workloads import WORKLOADS, Workload
from tsallis_sparse.report.page import write_report
from tsallis_sparse.study.scale.grid import Grid, listed
from tsallis_sparse.study.scale.measuring import Measuring, ShowProgress
from tsallis_sparse.study.store import Record

Numbers = float | Sequence[float] | None
_MOST_PROCESSES = 64


def scale(
    out: str | PathLike[str],
    *,
    workload: str | None = None,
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
    progress: ShowProgress = lambda *_: None,
    report: bool = True,
) -> Record:
    """Time the step along each axis, fit its laws, and write a page. It resumes what `out` holds.

    Args:
        out: The folder for `report.html`, `scaling.png`, `scaling.csv` and the samples.
        workload: A named one, such as "sbm-1m", whose values replace the default lists.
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
        progress: Called with the share that is done, and what is being done.
        report: Whether to write the page, the figures and the table.

    Returns:
        What `--json` prints: `points`, `accuracy`, `fits`, `predictions` and `processes`, each a
        list of dicts.

    >>> base = dict(eta=0, method="shannon", degree=9, degree_exponent=[None], features=4, hidden=8)
    >>> found = ts.scale("runs/scale", nodes=[200, 400], contender="jraph", seeds=0, **base)
    >>> [point["status"] for point in found["points"]], found["fits"][0]["axis"]
    (['ok', 'ok'], 'nodes')
    """
    check_count("seed", seed, 0)
    grid = Grid(
        {"nodes": nodes, "eta": eta, "method": method, "degree": degree}
        | {"degree_exponent": degree_exponent, "features": features, "hidden": hidden},
        None if workload is None else _generated(workload),
        seed,
    )
    names, sizes = list(dict.fromkeys(listed(contender or BUILT_IN))), listed(predict)
    for name in names:
        rivals.check_name(name)
    for size in sizes:
        check_count("a size to predict", size, 2, MAX_NODES)
    teams = list(dict.fromkeys(listed(processes)))
    for team in teams:
        check_count("--processes", team, 1, min(_MOST_PROCESSES, grid.axes["nodes"][-1] // 16))
    if teams and device == "gpu":
        raise ValueError("--processes measures on the CPU; leave out --device gpu")
    check_count("--seeds", seeds or 0, 0, 10_000)
    real(above=0)("the time limit", time_limit)
    if device is not None:
        check_name("device", device, DEVICE_NAMES)
    found = Measuring(Path(out), grid, names, device, seeds, time_limit).run(sizes, teams, progress)
    if report:
        write_report([Path(out)], Path(out))
    return found


def _generated(name: str) -> Workload:
    check_name("workload", name, WORKLOADS)
    if WORKLOADS[name].file:
        raise ValueError(f"workload {name} is a real graph, which cannot grow; profile times it")
    return WORKLOADS[name]
