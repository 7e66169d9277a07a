"""PyG's `GCNConv` layers, on a graph that is normalized once."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn import GCNConv

from bench.contenders.in_torch import Bits, Eager, activate, as_csr, as_tensor, parameters
from bench.contenders.problem import Problem
from tsallis_sparse.measure.rivals import Task


def _steps(form: str, task: Task) -> Eager:
    problem = Problem(task)
    weights, layers = parameters(problem), []
    for number in range(1, len(problem.widths) + 1):
        w = weights[f"w{number}"]
        layer = GCNConv(*w.shape, normalize=False, bias="b1" in weights)
        layer.lin.weight = weights[f"w{number}"] = torch.nn.Parameter(w.detach().T.contiguous())
        layer.bias = weights.get(f"b{number}")
        layers.append(layer)
    if form == "csr":
        graph = [as_csr(problem.a_hat, torch.int64)]
    else:
        edges = problem.a_hat.tocoo()
        graph = [as_tensor([edges.col, edges.row], torch.int64), as_tensor(edges.data)]
    x = as_tensor(problem.dense_features)

    def forward(targets: Tensor, bits: Bits) -> Tensor:
        hidden = layers[0](x, *graph)
        for layer, keep in zip(layers[1:], bits, strict=True):
            hidden = activate(hidden, keep)
            hidden = layer(hidden if keep is None else 2 * hidden, *graph)
        return hidden[targets]

    labels = as_tensor(problem.data.labels, torch.int64)
    splits = [(t, labels[t]) for t in (as_tensor(np.flatnonzero(mask)) for mask in problem.masks)]
    rows = [np.arange(len(x))] * len(layers[1:])
    steps = _Transposed(problem, weights, forward, splits, rows, form == "compiled")
    steps.details["uses"] = f"torch {torch.__version__}, PyG {torch_geometric.__version__}"
    return steps


class _Transposed(Eager):
    """PyG keeps its matrices as [out, in]."""

    def first_step(self) -> dict[str, Any]:
        return {name: np.transpose(value) for name, value in super().first_step().items()}


edges, csr, compiled = (partial(_steps, form) for form in ("edges", "csr", "compiled"))
