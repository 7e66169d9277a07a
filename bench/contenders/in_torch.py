"""The contenders written in PyTorch."""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
import torch._dynamo  # The first optimizer would import it, and be charged for it as set-up.
from torch import Tensor
from torch.autograd.function import FunctionCtx

from bench import workloads
from bench.contenders.problem import FirstStep, Problem
from bench.contenders.slices import shared_first_layer, sliced
from tsallis_sparse._util.threads import usable_cores

Sparse: TypeAlias = Tensor | tuple[Tensor, Tensor, Tensor]  # On a CPU: columns, starts and values.
Factors = list[Tensor | tuple[Sparse, Sparse]]  # A sparse one comes with its transpose.
Layers = list[Factors]
Bits = list[Tensor | None]  # Of each hidden layer's dropout.

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
torch.set_num_threads(usable_cores())
DEVICE = {"cpu": "cpu", "gpu": "cuda"}[workloads.device()]
_BITS = torch.arange(8, device=DEVICE, dtype=torch.int32)
_MASKS = (torch.arange(256, device=DEVICE)[:, None] >> _BITS & 1).float()


def _tensor(array: object, dtype: torch.dtype | None = None) -> Tensor:
    return torch.as_tensor(np.array(array, order="C"), dtype=dtype, device=DEVICE)


def _csr(matrix: sp.csr_array, index_type: torch.dtype = torch.int32) -> Tensor:
    matrix = matrix.sorted_indices()
    ids = _tensor(matrix.indptr, index_type), _tensor(matrix.indices, index_type)
    return torch.sparse_csr_tensor(*ids, _tensor(matrix.data), matrix.shape)


def _activate(hidden: Tensor, bits: Tensor | None) -> Tensor:
    """relu, and dropout by a bit a unit, far faster than `F.dropout`. It does not scale."""
    if bits is None:
        return hidden.relu_()
    if torch.compiler.is_compiling():
        shifts = torch.arange(hidden.shape[1], device=DEVICE, dtype=torch.int32) % 8
        spread = bits.int().repeat_interleave(8, 1)[:, : hidden.shape[1]]
        return (hidden * (spread >> shifts & 1)).relu()
    mask = _MASKS.index_select(0, bits.flatten().int()).view(len(hidden), -1)
    hidden.detach().mul_(mask[:, : hidden.shape[1]])  # The relu's gradient is then the mask's too.
    return hidden.relu_()


class Eager:
    """`forward(operands, bits)` gives the logits of the operands' targets from `weights`.

    `splits` has the operands and labels for training, then for any validation. `rows` has the
    nodes of each hidden layer in training. `first_layers` gives each split's first layer, which
    validation and the next step share, and `forward` then takes as a third argument.
    """

    def __init__(
        self,
        problem: Problem,
        weights: dict[str, Tensor],
        forward: Callable[..., Tensor],
        splits: list[tuple[Layers | Tensor, Tensor]],
        rows: list[np.ndarray],
        compiled: bool,
        first_layers: Callable[[], list[list[Tensor]]] = lambda: [[], []],
    ) -> None:
        self.problem, self.weights, self.forward, self.splits = problem, weights, forward, splits
        self.count = problem.count if DEVICE == "cuda" else 1  # Only a GPU gains from a queue.
        self.loss = torch.compile(self._loss) if compiled else self._loss
        self.predict = torch.compile(forward) if compiled else forward
        self.rows, self.no_bits = rows, [None] * len(rows)
        decayed = [value for name, value in weights.items() if name != "q_raw"]
        groups = [
            {"params": decayed, "weight_decay": problem.recipe.weight_decay},
            {"params": [weights["q_raw"]]},
        ]
        self.optimizer = torch.optim.Adam(groups, lr=problem.recipe.learning_rate, fused=True)
        self.most_correct = -1
        self.first_layers, self.firsts = first_layers, first_layers()

    def __call__(self) -> None:
        for _ in range(self.count):
            loss = self._step(self._random_bits())
        loss.item()

    def first_step(self) -> FirstStep:
        given = zip(self.problem.first_bits, self.rows, strict=False)
        outcome = {"loss": self._step([_tensor(b[rows]) for b, rows in given]).item()}
        for name, value in self.weights.items():
            outcome[name] = 10 * self.optimizer.state[value]["exp_avg"].cpu().numpy()
        return outcome

    def _random_bits(self) -> Bits:
        if not self.problem.recipe.dropout:
            return []
        return [
            torch.empty(len(rows), -(-width // 32), dtype=torch.int32, device=DEVICE)
            .random_(-(2**31), 2**31)
            .view(torch.uint8)
            for rows, width in zip(self.rows, self.problem.widths, strict=False)
        ]

    def _loss(self, bits: Bits, *first: Tensor) -> Tensor:
        operands, labels = self.splits[0]
        log_p = self.forward(operands, bits, *first).log_softmax(1).gather(1, labels[:, None])
        exponent = 0.7 - self.weights["q_raw"].sigmoid()
        return -(exponent * log_p).expm1().mean() / exponent

    def _step(self, bits: Bits) -> Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(bits or self.no_bits, *self.firsts[0])
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            for operands, labels in self.splits[1:]:
                self.firsts = self.first_layers()
                logits = self.predict(operands, self.no_bits, *self.firsts[1])
                correct = int((logits.argmax(1) == labels).sum())
                if correct > self.most_correct:
                    self.most_correct = correct
                    self.best = [value.clone() for value in self.weights.values()]
        return loss


def _parameters(problem: Problem) -> dict[str, Tensor]:
    return {name: torch.nn.Parameter(_tensor(value)) for name, value in problem.weights().items()}


def _sparse(matrix: sp.csr_array) -> Sparse:
    whole = _csr(matrix)
    if DEVICE == "cuda":
        return whole
    # Copies, because `torch.compile` fails on views of a sparse tensor.
    return whole.col_indices().clone(), whole.crow_indices().clone(), whole.values().clone()


def _multiply(matrix: Sparse, x: Tensor) -> Tensor:
    """On a CPU, `embedding_bag` is up to three times as fast as any product with a CSR tensor."""
    if DEVICE == "cuda":
        return matrix @ x
    columns, starts, values = matrix
    return torch.nn.functional.embedding_bag(
        columns, x.detach(), starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )


class _Product(torch.autograd.Function):
    """A sparse product whose backward pass uses a prebuilt transpose."""

    @staticmethod
    def forward(context: FunctionCtx, pair: tuple[Sparse, Sparse], x: Tensor) -> Tensor:
        context.transpose = pair[1]
        return _multiply(pair[0], x)

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _multiply(context.transpose, gradient.contiguous())


class _Known(torch.autograd.Function):
    """The product of some factors and w, whose value is at hand, plus a bias."""

    @staticmethod
    def forward(
        context: FunctionCtx, factors: Factors, w: Tensor, value: Tensor, bias: Tensor
    ) -> Tensor:
        context.factors = factors
        return value + bias

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[None, Tensor, None, Tensor]:
        x = gradient.contiguous()
        for factor in context.factors:
            x = _multiply(factor[1], x) if isinstance(factor, tuple) else factor.T @ x
        return None, x, None, gradient.sum(0)


def _times(factors: Factors, x: Tensor) -> Tensor:
    for factor in reversed(factors):
        x = _Product.apply(factor, x) if isinstance(factor, tuple) else factor @ x
    return x


def by_hand(variant: str, problem: Problem) -> Eager:
    """On slices of Â itself, since PyTorch's CSR always has values: "eager" or "compiled"."""
    weights = _parameters(problem)

    def forward(layers: Layers, bits: Bits, first: Tensor | None = None) -> Tensor:
        x = weights["w1"]
        for number, factors in enumerate(layers, 1):
            if number > 1:
                w, keep = weights[f"w{number}"], bits[number - 2]
                x = _activate(x, keep) @ (w if keep is None else 2 * w)
            elif first is not None:  # The presets that validate have biases.
                x = _Known.apply(factors, x, first, weights["b1"])
                continue
            x = _times(factors, x)
            if f"b{number}" in weights:
                x = x.add_(weights[f"b{number}"])
        return x

    def both_ways(matrix: sp.csr_array) -> Tensor | tuple[Sparse, Sparse]:
        if not sp.issparse(matrix):
            return _tensor(matrix)
        return _sparse(matrix), _sparse(matrix.T.tocsr())

    cuts = [sliced(problem, mask, weighted=True) for mask in problem.masks]
    labels = _tensor(problem.data.labels, torch.int64)
    splits = [
        ([list(map(both_ways, layer.factors)) for layer in cut], labels[_tensor(cut[-1].nodes)])
        for cut in cuts
    ]
    rows = [layer.nodes for layer in cuts[0][:-1]]
    arguments = problem, weights, forward, splits, rows, variant == "compiled"
    if len(cuts) == 1 or "b1" not in weights:
        return Eager(*arguments)
    shared, picks = shared_first_layer(problem, cuts)
    factors, own_rows = list(map(both_ways, shared)), list(map(_tensor, picks))

    def first_layers() -> list[list[Tensor]]:
        first = _times(factors, weights["w1"].detach())
        return [[first.index_select(0, own)] for own in own_rows]

    return Eager(*arguments, first_layers)


def pyg(variant: str, problem: Problem) -> Eager:
    """`GCNConv` layers on a graph that is normalized once: "edges", "csr" or "compiled"."""
    from torch_geometric.nn import GCNConv

    weights, layers = _parameters(problem), []
    for number in range(1, len(problem.widths) + 1):
        w = weights[f"w{number}"]
        layer = GCNConv(*w.shape, normalize=False, bias="b1" in weights)
        layer.lin.weight = weights[f"w{number}"] = torch.nn.Parameter(w.detach().T.contiguous())
        layer.bias = weights.get(f"b{number}")
        layers.append(layer)
    if variant == "csr":
        graph = [_csr(problem.a_hat, torch.int64)]
    else:
        edges = problem.a_hat.tocoo()
        graph = [_tensor([edges.col, edges.row], torch.int64), _tensor(edges.data)]
    x = _tensor(problem.dense_features)

    def forward(targets: Tensor, bits: Bits) -> Tensor:
        hidden = layers[0](x, *graph)
        for layer, keep in zip(layers[1:], bits, strict=True):
            hidden = _activate(hidden, keep)
            hidden = layer(hidden if keep is None else 2 * hidden, *graph)
        return hidden[targets]

    labels = _tensor(problem.data.labels, torch.int64)
    splits = [(t, labels[t]) for t in (_tensor(np.flatnonzero(mask)) for mask in problem.masks)]
    rows = [np.arange(len(x))] * len(layers[1:])
    return _Transposed(problem, weights, forward, splits, rows, variant == "compiled")


class _Transposed(Eager):
    """PyG keeps its matrices as [out, in]."""

    def first_step(self) -> FirstStep:
        return {name: np.transpose(value) for name, value in super().first_step().items()}
