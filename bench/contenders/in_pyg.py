"""PyG's layers, on a graph that is normalized and given its self loops once."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import APPNP, GATConv, GCNConv, SAGEConv

from bench.contenders.in_torch import DEVICE, Bits, Eager, activate, as_csr, as_tensor, parameters
from bench.contenders.problem import Problem
from tsallis_sparse.measure.rivals import Task

Layer = tuple[Any, dict[str, Tensor]]  # With its weights, by our names.


def _gcn(problem: Problem, number: int, inputs: int, outputs: int) -> Layer:
    layer = GCNConv(inputs, outputs, normalize=False, bias="b1" in problem.weights)
    return layer, {f"w{number + 1}": layer.lin.weight, f"b{number + 1}": layer.bias}


def _sage(problem: Problem, number: int, inputs: int, outputs: int) -> Layer:
    layer = SAGEConv(inputs, outputs, bias=False)
    return layer, {f"{number}.own": layer.lin_r.weight, f"{number}.neighbours": layer.lin_l.weight}


def _appnp(problem: Problem, number: int, inputs: int, outputs: int) -> Layer:
    layer = torch.nn.Linear(inputs, outputs, bias=False)
    return lambda x, *_: layer(x), {f"{number}.matrix": layer.weight}


def _gat(problem: Problem, number: int, inputs: int, outputs: int) -> Layer:
    heads = len(problem.weights[f"{number}.sender"])
    layer = GATConv(inputs, outputs // heads, heads, add_self_loops=False, bias=False)
    own = {"matrix": layer.lin.weight, "receiver": layer.att_dst, "sender": layer.att_src}
    return layer, {f"{number}.{name}": value for name, value in own.items()}


_LAYERS = {"gcn": _gcn, "sage": _sage, "appnp": _appnp, "gat": _gat}


def _as_ours(value: Any) -> Any:
    """A view. PyG keeps a matrix as [out, in], and attention as [1, heads, out]."""
    return value[0] if np.ndim(value) == 3 else value.T if np.ndim(value) == 2 else value


def _by_matmul(index: EdgeIndex, x: Any, edge_weight: Tensor | None = None, **_: Any) -> Tensor:
    """For a layer's `propagate`, which would transpose a CSR tensor in every backward pass."""
    return (
        index.matmul(x[0], reduce="mean") if edge_weight is None else index.matmul(x, edge_weight)
    )


def _graph(problem: Problem, form: str) -> list[Tensor]:
    name = problem.architecture
    matrix = {"sage": problem.data.adjacency, "gat": problem.looped}.get(name, problem.a_hat)
    if form == "csr" and name == "gat":
        return [as_csr(matrix, torch.int64)]
    edges = matrix.tocoo()
    if form == "csr":
        pairs = as_tensor([edges.row, edges.col], torch.int32)
        index = EdgeIndex(pairs, sparse_size=matrix.shape, sort_order="row", is_undirected=True)
    else:
        index = as_tensor([edges.col, edges.row], torch.int64)
    return [index] if name in ("sage", "gat") else [index, as_tensor(edges.data)]


def _steps(form: str, task: Task) -> Eager:
    problem = Problem(task, _LAYERS)
    weights, layers, name = parameters(problem), [], problem.architecture
    x = as_tensor(problem.dense_features)
    for number, widths in enumerate(pairwise([x.shape[1], *problem.widths])):
        with torch.device(DEVICE):
            layer, own = _LAYERS[name](problem, number, *widths)
        layers.append(layer)
        for key in own.keys() & weights.keys():
            _as_ours(own[key].detach()).copy_(weights[key].detach())
            weights[key] = own[key]
    graph, spread = _graph(problem, form), APPNP(10, 0.1, normalize=False)
    for layer in [*layers, spread] if isinstance(graph[0], EdgeIndex) else []:
        layer.propagate = _by_matmul

    def forward(targets: Tensor, bits: Bits) -> Tensor:
        hidden = layers[0](x, *graph)
        for layer, keep in zip(layers[1:], bits, strict=True):
            hidden = torch.nn.functional.elu(hidden) if name == "gat" else activate(hidden, keep)
            hidden = layer(hidden if keep is None else 2 * hidden, *graph)
        return (spread(hidden, *graph) if name == "appnp" else hidden)[targets]

    labels = as_tensor(problem.data.labels, torch.int64)
    splits = [(t, labels[t]) for t in (as_tensor(np.flatnonzero(mask)) for mask in problem.masks)]
    rows = [np.arange(len(x))] * len(layers[1:])
    steps = _Transposed(problem, weights, forward, splits, rows, form == "compiled")
    steps.details["uses"] = f"torch {torch.__version__}, PyG {torch_geometric.__version__}"
    return steps


class _Transposed(Eager):
    def first_step(self) -> dict[str, Any]:
        return {name: _as_ours(value) for name, value in super().first_step().items()}


edges, csr, compiled = (partial(_steps, form) for form in ("edges", "csr", "compiled"))
