"""The points that `scale` measures."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from tsallis_sparse._util.constants import SbmDefaults
from tsallis_sparse.data.sbm import BlockModel
from tsallis_sparse.methods import METHODS
from tsallis_sparse.settings import DECLARED, PRESETS
from tsallis_sparse.study.workloads import AXES, BASE_NODES

SHAPE_AXES = ("degree", "degree_exponent", "features", "hidden")


class Point(NamedTuple):
    nodes: int
    eta: float
    method: str
    degree: float = SbmDefaults.degree
    degree_exponent: float | None = None
    features: int = SbmDefaults.features
    hidden: int = PRESETS["sbm"]["hidden"]

    @property
    def model(self) -> dict[str, Any]:
        """The arguments of `sbm`."""
        return {name: getattr(self, name) for name in ("degree", "degree_exponent", "features")}

    @property
    def graph(self) -> BlockModel:
        return BlockModel(self.nodes, **self.model)

    def varied(self, **values: Any) -> "Point":
        return self._replace(**values)

    def is_at_least(self, other: "Point") -> bool:
        """Whether it is no less work, along any axis."""
        sizes = "nodes", "degree", "features", "hidden"
        is_alike = self.method == other.method and self.degree_exponent == other.degree_exponent
        return is_alike and all(getattr(self, name) >= getattr(other, name) for name in sizes)


class Grid:
    """Nodes, η and method are crossed. The other axes vary one at a time around `base`."""

    def __init__(self, given: Mapping[str, object]) -> None:
        self.axes = {name: _values(name, given.get(name)) for name in Point._fields}
        self.axes["nodes"].sort()
        sizes, etas, methods = (self.axes[name] for name in ("nodes", "eta", "method"))
        nodes = max((size for size in sizes if size <= BASE_NODES), default=sizes[0])
        fixed = {name: self.axes[name][0] for name in SHAPE_AXES if len(self.axes[name]) == 1}
        self.base = Point(nodes, etas[0], methods[0], **fixed)
        crossed = [
            self.base._replace(nodes=size, method=method, eta=eta)
            for size, method, eta in product(sizes, methods, etas)
        ]
        around = [point for name in SHAPE_AXES for point in self.along(name)]
        # From small to large, so that what a contender has taken says what it would take next.
        self.points = sorted(dict.fromkeys(crossed + around), key=lambda point: point.nodes)
        for point in self.points:
            _ = point.graph  # It checks itself.

    def along(self, axis: str) -> list[Point]:
        """The base, with that axis at each of its values."""
        return [self.base.varied(**{axis: value}) for value in self.axes[axis]]

    def has_base_graph(self, point: Point) -> bool:
        return all(getattr(point, name) == getattr(self.base, name) for name in SHAPE_AXES)


def listed(given: object) -> list[Any]:
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [value.item() if hasattr(value, "item") else value for value in values]


def _values(name: str, given: object) -> list[Any]:
    values = listed(AXES[name] if given is None else given)
    if not values:
        raise ValueError(f"{name} needs at least one value")
    if name == "method" and (others := [value for value in values if value not in METHODS]):
        raise ValueError(f"unknown method {others[0]!r}; choose from {', '.join(METHODS)}")
    if name in ("eta", "hidden"):
        values = [DECLARED[name].check(name, value) for value in values]
    return list(dict.fromkeys(values))
