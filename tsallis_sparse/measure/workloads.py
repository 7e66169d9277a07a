"""What is timed: a graph, its noise, and the settings of a step.

asv runs each named block model of up to a million nodes, and pytest-benchmark up to 100,000.
"""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import tsallis_sparse as ts

DATA_VARIABLE = "TSALLIS_SPARSE_DATA"
BACKENDS = "segment", "gather", "native"
SPLIT_FIELDS = "train_count", "split", "val_share"
GRAPH_FIELDS = "classes", "degree", "degree_exponent", "homophily", "features", "feature_noise"
SETTING_FIELDS = "preset", "hidden", "layers", "dropout", "warmup", "architecture"


class Workload(NamedTuple):
    """None stands for the default of `sbm`, or of the graph's preset."""

    nodes: int = 0  # Of a block model.
    file: str | None = None  # Or a graph in the folder of public graphs.
    eta: float = 0.4
    noise: str = "resample"
    method: str = "learned-q"
    seed: int = 0
    classes: int | None = None
    degree: float | None = None
    degree_exponent: float | None = None
    homophily: float | None = None
    features: int | None = None
    feature_noise: float | None = None
    train_count: int | None = None
    split: str | None = None
    val_share: float | None = None
    preset: str | None = None
    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    warmup: float | None = None
    architecture: str | None = None

    def given(self, *fields: str) -> dict[str, Any]:
        return {name: value for name in fields if (value := getattr(self, name)) is not None}

    def varied(self, **values: Any) -> "Workload":
        return self._replace(**values)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `fit` and `prepare`."""
        if self.architecture and not hasattr(ts, "sparse"):  # asv and the gate time older commits.
            raise NotImplementedError("this commit has no architecture but the GCN")
        return self.given("method", "seed", *SETTING_FIELDS)

    def path(self) -> str:
        """What `load` reads. NotImplementedError says why there is nothing."""
        folder = os.environ.get(DATA_VARIABLE)
        if not folder and self.file == "planetoid/cora":
            return "cora"  # It is downloaded.
        if not (folder and self.file and Path(folder, self.file).exists()):
            raise NotImplementedError(
                f"it needs {self.file} in the folder that {DATA_VARIABLE} names"
            )
        return str(Path(folder, self.file))

    def data(self) -> "ts.Dataset":
        """The graph is kept for the next workload that differs only in its noise or its step."""
        source = self.path() if self.file else self.nodes
        graph = _graph(source, self.seed, **self.given(*GRAPH_FIELDS, "train_count"))
        if self.split:
            graph = ts.split(graph, self.split, self.seed)
        if self.val_share:
            graph = ts.hold_out(graph, self.val_share, self.seed)
        return ts.corrupt(graph, self.eta, self.noise, self.seed)


@lru_cache(maxsize=1)
def _graph(source: str | int, seed: int, **model: Any) -> "ts.Dataset":
    forget_graph()  # Before the next one takes its memory.
    return ts.load(source) if isinstance(source, str) else ts.sbm(source, seed=seed, **model)


forget_graph = _graph.cache_clear

# The peers of the real graphs have no warm-up.
_REAL = Workload(eta=0.3, noise="uniform", warmup=0)
_ARXIV = Workload(169_343, classes=40, degree=14, features=128, train_count=91_445)
_MEDIUM = Workload(100_000, classes=8, features=32, hidden=32)
WORKLOADS = {
    "sbm-600": Workload(600),
    "sbm-100k": Workload(100_000),
    "sbm-1m": Workload(1_000_000),
    "sbm-10m": Workload(10_000_000),
    "power-law-1m": Workload(1_000_000, degree_exponent=2.5),
    "wide-100k": Workload(100_000, classes=16, features=64, hidden=128),
    "deep-169k": _ARXIV.varied(layers=3, hidden=256, dropout=0.5),
    **{f"{name}-100k": _MEDIUM.varied(architecture=name) for name in ("sage", "appnp", "gat")},
    "cora": _REAL.varied(file="planetoid/cora"),
    "photo": _REAL.varied(file="npz/amazon_photo.npz"),
    "blogcatalog": _REAL.varied(file="npz/blogcatalog.npz"),
}

WEIGHT_DECAYS = 0.0, 5e-4, 5e-3, 2e-2  # Validation labels choose one, for the tuned baseline.

# The lists along which `scale` times the step. asv takes its degrees and skews from here.
BASE_NODES = 100_000  # The size at which the other axes vary.
AXES: dict[str, list[Any]] = {
    "nodes": [1_000, 10_000, 100_000, 1_000_000],
    "eta": [0.0, 0.4],
    "method": ["shannon", "adaptive-q"],
    "degree": [10.05, 20.0],
    "degree_exponent": [None, 3.0, 2.2],
    "features": [4, 32],
    "hidden": [32, 64],
}
