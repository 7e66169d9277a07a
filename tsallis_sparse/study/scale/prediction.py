"""The step's time and memory at a size that was not run.

Most of a step's work grows with the nodes. But each gathered row takes longer as the array that it
comes from outgrows the caches, and that can be measured on a bare array, without the graph.
Where `native` would stream its products instead, that form is measured. Its one-pass form gathers
nothing, and so grows in a straight line.

Memory is the measured peak, plus the growth of the graph and of the largest of drawing it, planning
and stepping.
"""

import math
from dataclasses import replace
from functools import partial

from tsallis_sparse._util import memory
from tsallis_sparse.data.splits import GENERATED_TRAIN_SHARE
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends.interface import Sizes, expected_sources
from tsallis_sparse.engine.backends.native import BACKENDS
from tsallis_sparse.engine.backends.native.tiled import TiledMatrix, stream_bytes
from tsallis_sparse.engine.forms import takes_one_pass
from tsallis_sparse.measure.contender import Stopped
from tsallis_sparse.measure.rivals import DENSE, Savings
from tsallis_sparse.measure.workloads import Workload
from tsallis_sparse.methods import find_method
from tsallis_sparse.settings import PRESETS, Settings
from tsallis_sparse.study.scale.grid import Grid, block_model
from tsallis_sparse.study.scale.timings import Series
from tsallis_sparse.study.sources import Generated
from tsallis_sparse.study.store import Record

_ALLOWANCE = 1.3  # For what the model leaves out, and the machine's drift.
# Memory errs high, so that what is said to fit does. One peak differs from the next by a few
# percent, and planning takes up to a quarter more than the arrays that are counted.
_PEAK_MARGIN, _PLANNING_MARGIN = 1.05, 1.3
_FEWEST_NODES, _FARTHEST = 100_000, 10  # Past these, a prediction says that it may be wrong.


def predict(grid: Grid, contender: Series, nodes: int, device_bytes: int | None) -> Record:
    """From the nearest size below at which the contender was timed, or else the smallest."""
    found: Record = contender.named | {"nodes": nodes}
    found |= dict.fromkeys(("step_seconds", "step_seconds_low", "step_seconds_high", "peak_bytes"))
    timed = contender.timed_among(grid.along("nodes"))
    if not timed or contender.wrong_row():
        return found | {"fits": None, "from_nodes": None, "doubt": "it has no time to start from"}
    known = max((p for p in timed if p.nodes <= nodes), default=timed[0])
    row, wanted = contender.rows[known], known._replace(nodes=nodes)
    growth, doubt = contender.growth(known.nodes, nodes), _doubt(known.nodes, nodes)
    if contender.other:
        doubt = doubt or "it is a straight line, which leaves out the caches"
    try:
        waiting = 0 if contender.other else _added_waiting(contender, known, wanted)
    except Stopped as stop:
        waiting, doubt = 0, f"it is a straight line, since a probe failed: {stop}"
    known_bytes = row["step_bytes"] or 0
    step_bytes = (known_bytes - _stream_bytes(contender, known)) * growth
    step_bytes += _stream_bytes(contender, wanted)
    if _takes_one_pass(contender, wanted) and not _takes_one_pass(contender, known):
        step_bytes = 4 * _sizes(wanted).slots * _sizes(wanted).features
    added = _host_bytes(contender, wanted, 0 if device_bytes else step_bytes)
    added -= _host_bytes(contender, known, 0 if device_bytes else known_bytes)
    peak = round(_PEAK_MARGIN * (row["peak_bytes"] + added))
    allowance = _ALLOWANCE**2 if doubt else _ALLOWANCE
    return found | {
        "step_seconds": growth * (row["step_seconds"] + waiting),
        "step_seconds_low": growth * (min(row["samples"]) + waiting) / allowance,
        "step_seconds_high": growth * (max(row["samples"]) + waiting) * allowance,
        "peak_bytes": peak,
        "step_bytes": round(step_bytes),
        "fits": peak < memory.available_bytes() and step_bytes < (device_bytes or float("inf")),
        "from_nodes": known.nodes,
        "doubt": doubt,
    }


def _doubt(known: int, wanted: int) -> str | None:
    if not known / _FARTHEST <= wanted <= known * _FARTHEST:
        return f"it lies over {_FARTHEST} times from the {known:,} nodes that were measured"
    if min(known, wanted) < _FEWEST_NODES:
        return f"below {_FEWEST_NODES:,} nodes a step has fixed costs, and may use fewer cores"
    return None


def _added_waiting(contender: Series, known: Workload, wanted: Workload) -> float:
    """What the known step would wait longer, were it to gather from arrays of the wanted size."""
    row, classes = contender.rows[known], block_model(known).classes
    savings, entries = row["savings"], 2 * row["edges"] + known.nodes
    gathers = savings and contender.name != DENSE and not _stream_bytes(contender, known)
    if not gathers or wanted.nodes <= known.nodes or _takes_one_pass(contender, wanted):
        return 0
    # Each product of the step: the share of the nodes that it gathers from, and its width.
    if savings == Savings.ALL:
        entries *= GENERATED_TRAIN_SHARE
        products = [(1.0, classes), (GENERATED_TRAIN_SHARE, classes)]
    else:
        widths = [classes, known.hidden or 0] if savings == Savings.NONE else [classes]
        products = [(1.0, width) for width in widths] * 2
    longer = {}
    probe = partial(contender.call, "seconds_a_read", savings)
    for share, width in set(products):
        before = probe(int(share * known.nodes), width, known.degree_exponent)
        if _stream_bytes(contender, wanted):
            after = contender.call("seconds_a_streamed_entry", width)
        else:
            after = probe(int(share * wanted.nodes), width, known.degree_exponent)
        longer[share, width] = max(0, after - before)
    return entries * sum(longer[product] for product in products)


def _is_native(contender: Series) -> bool:
    return (contender.name, contender.device) == ("native", "cpu") and not contender.other


def _takes_one_pass(contender: Series, point: Workload) -> bool:
    settings = _settings(contender, point)
    return _is_native(contender) and takes_one_pass(settings, BACKENDS["cpu"], _sizes(point))


def _stream_bytes(contender: Series, point: Workload) -> float:
    """0 where nothing streams. A source's first entry lies in a full tile, which skips it."""
    if not _is_native(contender) or _takes_one_pass(contender, point):
        return 0
    sizes = _sizes(point)
    shape = int(sizes.sources), int(sizes.targets)
    streams = sizes.classes in TiledMatrix.widths_that_pay(shape, sizes.entries, math.inf)
    return stream_bytes(sizes.entries - sizes.sources, sizes.classes) if streams else 0


def _sizes(point: Workload) -> Sizes:
    """As in a random graph."""
    graph, nodes = block_model(point), point.nodes
    targets = point.train_count or GENERATED_TRAIN_SHARE * nodes
    entries = targets * (1 + graph.degree)
    sources = expected_sources(nodes, targets, graph.degree)
    widths = graph.features, point.hidden or PRESETS["sbm"]["hidden"], graph.classes
    return Sizes(nodes, targets, sources, entries, entries, *widths)


def _settings(contender: Series, point: Workload) -> Settings:
    given = point.given("hidden", "layers", "dropout", "train_count")
    settings = Settings(**PRESETS["sbm"] | given)
    return replace(
        settings,
        method=find_method(point.method),
        backend=contender.name if contender.name in backends.NAMES else "segment",
        architecture=contender.other or settings.architecture,
    )


def _host_bytes(contender: Series, point: Workload, step_bytes: float) -> float:
    """The graph, and the largest of drawing it, planning and stepping."""
    graph = block_model(point)
    footprint = Generated(graph).footprint(_settings(contender, point))
    planning = _PLANNING_MARGIN * footprint.planning_bytes()
    return graph.graph_bytes() + max(graph.drawing_bytes(), planning, step_bytes)
