"""The points that `scale` measures."""

from collections.abc import Mapping
from itertools import product
from typing import Any

from tsallis_sparse._util.constants import SbmDefaults
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.measure.workloads import AXES, BASE_NODES, GRAPH_FIELDS, Workload
from tsallis_sparse.settings import DECLARED, PRESETS
from tsallis_sparse.study.sweep import listed

SHAPE_AXES = ("degree", "degree_exponent", "features", "hidden")


class Grid:
    """Nodes, η and method are crossed. The other axes vary one at a time around `base`.

    An axis that is not `given` has its `usual` list, and then η too varies only around the base.
    """

    def __init__(
        self, given: Mapping[str, object], start: Workload, usual: Mapping[str, list[Any]] = AXES
    ) -> None:
        standard = {"degree": SbmDefaults.degree, "features": SbmDefaults.features}
        standard["hidden"] = PRESETS[start.preset or "sbm"]["hidden"]
        start = start.varied(**standard | start.given(*standard))
        usual = {name: usual.get(name, [getattr(start, name)]) for name in AXES}
        self.axes = {name: _values(name, given.get(name), usual[name]) for name in AXES}
        self.axes["nodes"].sort()
        sizes, etas, methods = (self.axes[name] for name in ("nodes", "eta", "method"))
        nodes = max((size for size in sizes if size <= BASE_NODES), default=sizes[0])
        fixed = {name: self.axes[name][0] for name in SHAPE_AXES if len(self.axes[name]) == 1}
        self.base = start.varied(nodes=nodes, eta=etas[0], method=methods[0], **fixed)
        crossed = [
            self.base.varied(nodes=size, method=method, eta=eta)
            for size, method, eta in product(
                sizes, methods, etas[:1] if given.get("eta") is None else etas
            )
        ]
        around = [point for name in ("eta", *SHAPE_AXES) for point in self.along(name)]
        # From small to large, so that what a contender has taken says what it would take next.
        self.points = sorted(dict.fromkeys(crossed + around), key=lambda point: point.nodes)
        for point in self.points:
            block_model(point)  # It checks itself.

    def along(self, axis: str) -> list[Workload]:
        """The base, with that axis at each of its values."""
        return [self.base.varied(**{axis: value}) for value in self.axes[axis]]

    def has_base_graph(self, point: Workload) -> bool:
        return all(getattr(point, name) == getattr(self.base, name) for name in SHAPE_AXES)


def block_model(point: Workload) -> BlockModel:
    return BlockModel(point.nodes, **point.given(*GRAPH_FIELDS))


def is_at_least(point: Workload, other: Workload) -> bool:
    """Whether it is no less work, along any axis."""
    sizes = "nodes", "degree", "features", "hidden"
    is_alike = point.method == other.method and point.degree_exponent == other.degree_exponent
    return is_alike and all(getattr(point, name) >= getattr(other, name) for name in sizes)


def coordinates(point: Workload) -> dict[str, Any]:
    return {name: getattr(point, name) for name in AXES}


def _values(name: str, given: object, usual: list[Any]) -> list[Any]:
    values = listed(usual if given is None else given)
    if not values:
        raise ValueError(f"{name} needs at least one value")
    if name in ("eta", "hidden"):
        values = [DECLARED[name].check(name, value) for value in values]
    return list(dict.fromkeys(values))
