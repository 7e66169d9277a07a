"""The contenders written in PyTorch."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch._dynamo  # The first optimizer would import it, and be charged for it as set-up.

from bench import workloads
from bench.rivals.problem import Problem, Slice
from tsallis_sparse.threads import usable_cores

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
torch.set_num_threads(usable_cores())
DEVICE = {"cpu": "cpu", "gpu": "cuda"}[workloads.device()]


def _tensor(array: Any, dtype: Any = None) -> Any:
    return torch.as_tensor(np.array(array, order="C"), dtype=dtype, device=DEVICE)


def _csr(matrix: sp.csr_array, index_type: Any = torch.int32) -> Any:
    matrix = matrix.sorted_indices()
    ids = _tensor(matrix.indptr, index_type), _tensor(matrix.indices, index_type)
    return torch.sparse_csr_tensor(*ids, _tensor(matrix.data), matrix.shape)


class Eager:
    """`forward(view, activation)` gives the logits of a view's targets from `weights`."""

    def __init__(
        self,
        problem: Problem,
        weights: dict[str, Any],
        forward: Callable[..., Any],
        views: list[tuple[Any, Any]],
        compiled: bool = False,
    ) -> None:
        self.problem, self.weights, self.forward, self.views = problem, weights, forward, views
        self.count = problem.count if DEVICE == "cuda" else 1  # Only a GPU gains from a queue.
        self.loss = torch.compile(self._loss) if compiled else self._loss
        decayed = [value for name, value in weights.items() if name != "q_raw"]
        groups = [
            {"params": decayed, "weight_decay": problem.preset.weight_decay},
            {"params": [weights["q_raw"]]},
        ]
        self.optimizer = torch.optim.Adam(groups, lr=problem.preset.learning_rate, fused=True)
        self.best: tuple[int, Any] = (-1, None)
        self.given_mask: Any = None

    def __call__(self) -> None:
        for _ in range(self.count):
            loss = self._step()
        loss.item()

    def first_step(self) -> dict[str, Any]:
        if self.problem.preset.dropout:
            from bench.rivals.in_jax import dropped

            nodes, hidden = self.problem.data.num_nodes, len(self.problem.weights()["w2"])
            ones: Any = np.ones((nodes, hidden), np.float32)
            self.given_mask = _tensor(dropped(self.problem.dropout_key, 0, ones, np.arange(nodes)))
        outcome = {"loss": self._step().item()}
        self.given_mask = None
        for name, value in self.weights.items():
            outcome[name] = 10 * self.optimizer.state[value]["exp_avg"].cpu().numpy()
        return outcome

    def _activation(self, hidden: Any, nodes: Any) -> Any:
        hidden = hidden.relu_()
        if self.given_mask is not None:
            return hidden * self.given_mask[nodes]
        if self.problem.preset.dropout and torch.is_grad_enabled():
            return hidden * torch.rand_like(hidden).round_().mul_(2)  # Faster than F.dropout.
        return hidden

    def _loss(self) -> Any:
        view, labels = self.views[0]
        log_p = self.forward(view, self._activation).log_softmax(1).gather(1, labels[:, None])
        exponent = 0.7 - self.weights["q_raw"].sigmoid()
        return -(exponent * log_p).expm1().mean() / exponent

    def _step(self) -> Any:
        self.optimizer.zero_grad()
        loss = self.loss()
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            for view, labels in self.views[1:]:
                logits = self.forward(view, lambda hidden, _: hidden.relu_())
                if (correct := int((logits.argmax(1) == labels).sum())) > self.best[0]:
                    self.best = correct, [value.clone() for value in self.weights.values()]
        return loss


def _parameters(problem: Problem) -> dict[str, Any]:
    return {name: torch.nn.Parameter(_tensor(value)) for name, value in problem.weights().items()}


class _Product(torch.autograd.Function):
    """A sparse product whose backward pass uses a prebuilt transpose."""

    @staticmethod
    def forward(context: Any, pair: Any, x: Any) -> Any:
        context.transpose = pair[1]
        return pair[0] @ x

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return None, context.transpose @ gradient.contiguous()


def by_hand(problem: Problem) -> Eager:
    weights = _parameters(problem)

    def forward(cut: Slice, activation: Any) -> Any:
        if isinstance(cut.inputs, list):
            hidden = _Product.apply(cut.inputs[0], _Product.apply(cut.inputs[1], weights["w1"]))
        else:
            hidden = cut.inputs @ weights["w1"]
        if "b1" in weights:
            hidden = torch.addcmul(hidden, cut.source_scale, weights["b1"])
        logits = cut.scale * _Product.apply(
            cut.pattern, activation(hidden, cut.sources) @ weights["w2"]
        )
        return logits + weights["b2"] if "b2" in weights else logits

    def both_ways(matrix: sp.csr_array) -> Any:
        return _csr(matrix), _csr(matrix.T.tocsr())

    views = []
    for pattern, scale, inputs, source_scale, sources, labels in problem.slices:
        inputs = list(map(both_ways, inputs)) if isinstance(inputs, tuple) else _tensor(inputs)
        scales = _tensor(scale), _tensor(source_scale)
        cut = Slice(both_ways(pattern), scales[0], inputs, scales[1], _tensor(sources), None)
        views.append((cut, _tensor(labels, torch.int64)))
    return Eager(problem, weights, forward, views)


def pyg(variant: str, problem: Problem) -> Eager:
    """Two `GCNConv` layers on a graph that is normalized once: "edges", "csr" or "compiled"."""
    from torch_geometric.nn import GCNConv

    weights, layers = _parameters(problem), []
    for number in "12":
        w = weights[f"w{number}"]
        layer = GCNConv(*w.shape, normalize=False, bias=problem.preset.bias)
        layer.lin.weight = weights[f"w{number}"] = torch.nn.Parameter(w.detach().T.contiguous())
        layer.bias = weights.get(f"b{number}")
        layers.append(layer)
    if variant == "csr":
        graph = [_csr(problem.a_hat, torch.int64)]
    else:
        edges = problem.a_hat.tocoo()
        graph = [_tensor([edges.col, edges.row], torch.int64), _tensor(edges.data)]
    x = _tensor(problem.dense_features)

    def forward(targets: Any, activation: Any) -> Any:
        return layers[1](activation(layers[0](x, *graph), slice(None)), *graph)[targets]

    labels = _tensor(problem.data.labels, torch.int64)
    views = [(t, labels[t]) for t in (_tensor(np.flatnonzero(mask)) for mask in problem.masks)]
    return _Transposed(problem, weights, forward, views, compiled=variant == "compiled")


class _Transposed(Eager):
    """PyG keeps its matrices as [out, in]."""

    def first_step(self) -> dict[str, Any]:
        return {name: np.transpose(value) for name, value in super().first_step().items()}
