"""How the step's cost and the accuracy grow with the graph, for our back ends and for yours."""

import itertools
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tsallis_sparse._util.checks import check_count, check_name, real
from tsallis_sparse._util.constants import DEVICE_NAMES, SCALE_TIME_LIMIT
from tsallis_sparse._util.functions import load_function, name_of, names_function
from tsallis_sparse.data.adjacency import MAX_NODES
from tsallis_sparse.engine import backends
from tsallis_sparse.measure import rivals
from tsallis_sparse.measure.workloads import AXES, GRAPH_FIELDS, WORKLOADS, Workload
from tsallis_sparse.methods import find_method
from tsallis_sparse.settings import DECLARED, Architecture, refuse_others
from tsallis_sparse.study.scale.accuracy import BASELINE, Study, cells_of
from tsallis_sparse.study.scale.grid import Grid
from tsallis_sparse.study.scale.measuring import Measuring, ShowProgress
from tsallis_sparse.study.store import Record
from tsallis_sparse.study.sweep import architectures_of, listed

Numbers = float | Sequence[float] | None
_MOST_PROCESSES = 64
_LARGEST_UNFUSED = 10_000  # Nodes, on the default map. The next size would take hours.
_SETTINGS = [name for name in DECLARED if name not in ("backend", "shards")]


def scale(
    out: str | PathLike[str],
    *,
    workload: str | None = None,
    nodes: int | Sequence[int] | None = None,
    eta: Numbers = None,
    noise: object = None,
    method: object = None,
    loss: object = None,
    architecture: object = None,
    degree: Numbers = None,
    degree_exponent: float | Sequence[float | None] | None = None,
    features: int | Sequence[int] | None = None,
    hidden: int | Sequence[int] | None = None,
    contender: str | Sequence[str] | None = None,
    predict: int | Sequence[int] = (),
    target_accuracy: float | None = None,
    processes: int | Sequence[int] = (),
    seed: int = 0,
    seeds: int | Sequence[int] | None = None,
    device: str | None = None,
    time_limit: float = SCALE_TIME_LIMIT,
    progress: ShowProgress = lambda *_: None,
    report: bool = True,
    **settings: object,
) -> Record:
    """Map each method's gain by size and noise, time the step, fit their laws, and write a page.

    It resumes what `out` holds. A function of your own may also be given as "FILE.py:FUNCTION".

    Args:
        out: The folder for `report.html`, `scaling.png`, `scaling.csv` and the samples.
        workload: A named one, such as "sbm-1m", whose values replace the default lists.
        nodes, eta, noise: These are crossed. None stands for the command's default list.
        method, loss: Each is compared with cross-entropy that stops early and has a tuned weight
            decay. Only the built-in methods' steps are timed.
        architecture: Each gets its own map, step times and laws. Yours is timed if it is a file.
            Unless `nodes` are given, all but the GCN train on at most 10,000. With any but the
            GCN, only the lists that you give vary, beside `nodes` and `eta`.
        degree, degree_exponent, features, hidden: These vary one at a time, around the base graph.
            One value sets the base graph, and `degree_exponent=[None]` is no power law.
        contender: Back ends, "jraph", "dense", or "FILE.py:FUNCTION" for a function from Â, a SciPy
            CSR array, to a pytree that has `@`. By default, all but your own. Other architectures
            than the GCN take only the back ends, and with them the default is the fastest alone.
        predict: Sizes for which to predict time, memory and accuracy, without running them.
        target_accuracy: A share, for which to predict the labels that each method needs.
        processes: Numbers of processes, for strong and weak scaling on this machine's CPU.
        seed, seeds: The first, and how many the accuracy has: one count, or one for each size from
            the smallest up. By default they fall from 16 to 1. With 0 nothing is trained.
        device: "cpu" or "gpu". By default, a GPU where JAX has one.
        time_limit: The seconds that a contender may take over one request, for each million nodes.
        progress: Called with the share that is done, and what is being done.
        report: Whether to write the page, the figures and the table.
        settings: One value for any other argument of `sbm` or setting of `sweep`.

    Returns:
        What `--json` prints: `points`, `accuracy`, `fits`, `predictions`, `accuracy_predictions`,
        `labels_needed` and `processes`, each a list of dicts.

    >>> base = dict(eta=0, method="shannon", degree=9, degree_exponent=[None], features=4, hidden=8)
    >>> found = ts.scale("runs/scale", nodes=[200, 400], contender="jraph", seeds=0, **base)
    >>> [point["status"] for point in found["points"]], found["fits"][0]["axis"]
    (['ok', 'ok'], 'nodes')
    """
    refuse_others(settings, [*GRAPH_FIELDS, *_SETTINGS], "scale")
    check_count("seed", seed, 0)
    given = {
        n: DECLARED[n].check(n, v) if n in DECLARED else v
        for n, v in settings.items()
        if v is not None
    }
    start = Workload() if workload is None else _generated(workload)
    start = start.varied(seed=seed, **{n: given.pop(n) for n in Workload._fields if n in given})
    architectures = _architectures(architecture or start.architecture, contender, processes)
    start = start.varied(architecture=None)
    noises = (
        None
        if noise is None
        else [DECLARED["noise"].check("noise", _own(n)) for n in listed(noise)]
    )
    if workload is not None:
        eta, noises = start.eta if eta is None else eta, noises or [start.noise]
    entrants = _entrants(
        method or (start.method if workload else AXES["method"]), loss, "q" in given
    )
    timed = [name for name, own in entrants.items() if own == {"method": name}] or [BASELINE]
    kinds = [kind for kind in noises or () if isinstance(kind, str)] or [start.noise]
    has_others = any(each.name != "gcn" for each in architectures)
    usual = {name: AXES[name] for name in ("nodes", "eta")} if has_others else AXES
    grid = Grid(
        {"nodes": nodes, "eta": eta, "method": timed, "degree": degree}
        | {"degree_exponent": degree_exponent, "features": features, "hidden": hidden},
        start.varied(noise=kinds[0]),
        usual if workload is None else {},
    )
    names, sizes = list(dict.fromkeys(listed(contender or []))), listed(predict)
    for name in names:
        rivals.check_name(name)
    for size in sizes:
        check_count("a size to predict", size, 2, MAX_NODES)
    teams = list(dict.fromkeys(listed(processes)))
    for team in teams:
        check_count("--processes", team, 1, min(_MOST_PROCESSES, grid.axes["nodes"][-1] // 16))
    if teams and device == "gpu":
        raise ValueError("--processes measures on the CPU; leave out --device gpu")
    by_size = {} if seeds is None else _seeds_by_size(listed(seeds), grid.axes["nodes"])
    real(above=0)("the time limit", time_limit)
    if device is not None:
        check_name("device", device, DEVICE_NAMES)
    if target_accuracy is not None:
        real(above=0, below=1)("the target accuracy, a share,", target_accuracy)
        check_count("--seeds, for a target accuracy,", max(by_size.values(), default=1), 1)
    is_cut = nodes is None and workload is None  # Its largest size takes most of a minute a cell.
    cells = cells_of(grid.axes["nodes"], noises, None if eta is None else grid.axes["eta"], is_cut)
    cells = [
        cell._replace(architecture=each)
        for each, cell in itertools.product(architectures, cells)
        if each.name == "gcn" or not is_cut or cell.nodes <= _LARGEST_UNFUSED
    ]
    study = Study(grid.base, cells, entrants, given | {"device": device}, by_size)
    measuring = Measuring(Path(out), grid, study, names, architectures, device, time_limit)
    found = measuring.run(sizes, target_accuracy, teams, progress)
    if report:
        from tsallis_sparse.report.page import write_report  # Plotting is slow to import.

        write_report([Path(out)], Path(out))
    return found


def _architectures(given: object, contender: object, processes: object) -> list[Architecture]:
    found = list(dict.fromkeys(architectures_of(given)))
    names = [each.name for each in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two architectures are named {twice[0]}; rename one of them")
    of_gcn = [f"contender {n}" for n in listed(contender or []) if n not in backends.NAMES]
    of_gcn += ["--processes"] if listed(processes) else []
    if of_gcn and "gcn" not in names:
        raise ValueError(f"{of_gcn[0]} times only the GCN; add gcn to the architectures")
    return found


def _entrants(methods: object, losses: object, has_q: bool) -> dict[str, dict[str, object]]:
    """The settings of each method and loss, by the name that it is shown under."""
    found: list[tuple[str, dict[str, object]]] = []
    for method in map(_own, dict.fromkeys(listed(methods))):
        found.append((find_method(method).name, {"method": method}))
    for loss in map(_own, listed(losses or [])):
        found.append((name_of(loss), {"method": "fixed-q" if has_q else BASELINE, "loss": loss}))
    names = [name for name, own in found if own != {"method": BASELINE}] + [BASELINE]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two methods or losses are named {twice[0]}; rename one of them")
    return dict(found)


def _seeds_by_size(counts: list[int], sizes: list[int]) -> dict[int, int]:
    for count in counts:
        check_count("--seeds", count, 0, 10_000)
    if len(counts) not in (1, len(sizes)):
        raise ValueError(f"--seeds takes one count, or one for each of the {len(sizes)} sizes")
    return dict(zip(sizes, itertools.cycle(counts)))


def _own(given: Any) -> Any:
    return load_function(given) if names_function(given) else given


def _generated(name: str) -> Workload:
    check_name("workload", name, WORKLOADS)
    if WORKLOADS[name].file:
        raise ValueError(f"workload {name} is a real graph, which cannot grow; profile times it")
    return WORKLOADS[name]
