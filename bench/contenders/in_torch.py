"""The hand-written contenders in PyTorch, and the steps that PyG shares with them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import numpy as np
import scipy.sparse as sp
import torch
import torch._dynamo  # The first optimizer would import it, and be charged for it as set-up.
from torch import Tensor
from torch.autograd.function import FunctionCtx

from bench.contenders.copies import slices_of
from bench.contenders.problem import Problem
from bench.contenders.slices import shared_first_layer, sliced
from tsallis_sparse._util.threads import usable_cores
from tsallis_sparse.measure.rivals import Task

Sparse: TypeAlias = Tensor | tuple[Tensor, Tensor, Tensor]  # On a CPU: columns, starts and values.
Factors = list[Tensor | tuple[Sparse, Sparse]]  # A sparse one comes with its transpose.
Layers = list[Factors]
Bits = list[Tensor | None]  # Of each hidden layer's dropout.

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
torch.set_num_threads(usable_cores())
DEVICE = {"cpu": "cpu", "gpu": "cuda"}[jax.default_backend()]
_ENTRIES = 2**19  # Of a slice. Smaller ones stay in the cache, but each call costs more than that.
_BITS = torch.arange(8, device=DEVICE, dtype=torch.int32)
_MASKS = (torch.arange(256, device=DEVICE)[:, None] >> _BITS & 1).float()


def as_tensor(array: object, dtype: torch.dtype | None = None) -> Tensor:
    return torch.as_tensor(np.array(array, order="C"), dtype=dtype, device=DEVICE)


def as_csr(matrix: sp.csr_array, index_type: torch.dtype = torch.int32) -> Tensor:
    matrix = matrix.sorted_indices()
    ids = as_tensor(matrix.indptr, index_type), as_tensor(matrix.indices, index_type)
    return torch.sparse_csr_tensor(*ids, as_tensor(matrix.data), matrix.shape)


def activate(hidden: Tensor, bits: Tensor | None) -> Tensor:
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
        splits: list[tuple[Any, Any]],
        rows: list[np.ndarray],
        compiled: bool,
        first_layers: Callable[[], list[list[Tensor]]] = lambda: [[], []],
    ) -> None:
        self.problem, self.weights, self.forward, self.splits = problem, weights, forward, splits
        self.loss = torch.compile(self._loss) if compiled else self._loss
        self.predict = torch.compile(forward) if compiled else forward
        self.rows, self.no_bits = rows, [None] * len(rows)
        decayed = [value for name, value in weights.items() if name != "q_raw"]
        groups = [
            {"params": decayed, "weight_decay": problem.settings.weight_decay},
            {"params": [weights["q_raw"]]},
        ]
        self.optimizer = torch.optim.Adam(groups, lr=problem.settings.learning_rate, fused=True)
        self.most_correct = -1
        self.first_layers, self.firsts = first_layers, first_layers()
        self._first = self._first_step()  # PyTorch compiles and allocates in it, so it is set-up.
        self.details = {"uses": f"torch {torch.__version__}, {problem.inputs}"}

    def take(self, count: int) -> None:
        for _ in range(count):
            loss = self._step(self._random_bits())
        loss.item()

    def first_step(self) -> dict[str, Any]:
        return self._first

    def _first_step(self) -> dict[str, Any]:
        given = zip(self.problem.dropout_bits, self.rows, strict=False)
        outcome = {"loss": self._step([as_tensor(b[rows]) for b, rows in given]).item()}
        for name, value in self.weights.items():
            outcome[name] = 10 * self.optimizer.state[value]["exp_avg"].cpu().numpy()
        return outcome

    def _random_bits(self) -> Bits:
        if not self.problem.settings.dropout:
            return []
        return [
            torch.empty(len(rows), -(-width // 32), dtype=torch.int32, device=DEVICE)
            .random_(-(2**31), 2**31)
            .view(torch.uint8)
            for rows, width in zip(self.rows, self.problem.widths, strict=False)
        ]

    def _loss(self, operands: Any, labels: Tensor, bits: Bits, *first: Tensor) -> Tensor:
        log_p = self.forward(operands, bits, *first).log_softmax(1).gather(1, labels[:, None])
        exponent = 0.7 - self.weights["q_raw"].sigmoid()
        return -(exponent * log_p).expm1().mean() / exponent

    def _backward(self, bits: Bits) -> Tensor:
        loss = self.loss(*self.splits[0], bits, *self.firsts[0])
        loss.backward()
        return loss

    def _step(self, bits: Bits) -> Tensor:
        self.optimizer.zero_grad()
        loss = self._backward(bits or self.no_bits)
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


def parameters(problem: Problem) -> dict[str, Tensor]:
    return {name: torch.nn.Parameter(as_tensor(value)) for name, value in problem.weights.items()}


def _sparse(matrix: sp.csr_array) -> Sparse:
    whole = as_csr(matrix)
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


def _by_hand(is_compiled: bool, task: Task) -> Eager:
    """On slices of Â itself, since PyTorch's CSR always has values."""
    problem = Problem(task)
    weights = parameters(problem)

    def forward(layers: Layers, bits: Bits, first: Tensor | None = None) -> Tensor:
        x = weights["w1"]
        for number, factors in enumerate(layers, 1):
            if number > 1:
                w, keep = weights[f"w{number}"], bits[number - 2]
                x = activate(x, keep) @ (w if keep is None else 2 * w)
            elif first is not None:  # The presets that validate have biases.
                x = _Known.apply(factors, x, first, weights["b1"])
                continue
            x = _times(factors, x)
            if f"b{number}" in weights:
                x = x.add_(weights[f"b{number}"])
        return x

    def both_ways(matrix: sp.csr_array) -> Tensor | tuple[Sparse, Sparse]:
        if not sp.issparse(matrix):
            return as_tensor(matrix)
        return _sparse(matrix), _sparse(matrix.T.tocsr())

    cuts = [sliced(problem, mask, weighted=True) for mask in problem.masks]
    labels = as_tensor(problem.data.labels, torch.int64)
    splits = [
        ([list(map(both_ways, layer.factors)) for layer in cut], labels[as_tensor(cut[-1].nodes)])
        for cut in cuts
    ]
    rows = [layer.nodes for layer in cuts[0][:-1]]
    arguments = problem, weights, forward, splits, rows, is_compiled
    if len(cuts) == 1 or "b1" not in weights:
        return Eager(*arguments)
    shared, picks = shared_first_layer(problem, cuts)
    factors, own_rows = list(map(both_ways, shared)), list(map(as_tensor, picks))

    def first_layers() -> list[list[Tensor]]:
        first = _times(factors, weights["w1"].detach())
        return [[first.index_select(0, own)] for own in own_rows]

    return Eager(*arguments, first_layers)


by_hand, compiled = partial(_by_hand, False), partial(_by_hand, True)


class _BySlice(Eager):
    """Its training split has a list of operands, and one of labels."""

    def _backward(self, bits: Bits) -> Tensor:
        total, targets = 0, sum(map(len, self.splits[0][1]))
        for operands, labels in zip(*self.splits[0], strict=True):
            loss = self.loss(operands, labels, bits) * (len(labels) / targets)
            loss.backward()
            total += loss.detach()
        return total


def one_pass(task: Task) -> Eager:
    """Each feature is summed over the neighbours where a unit is active, in one compiled loop."""
    problem = Problem(task)
    weights, operands, labels = parameters(problem), [], []

    def forward(operands: tuple[Tensor, Tensor], _: Bits) -> Tensor:
        (x, scale), w = operands, weights["w1"]
        columns = [x[..., f, None] for f in range(len(w))]
        active = torch.gt(sum(column * w[f] for f, column in enumerate(columns)), 0).float()
        hidden = sum((active * column).sum(1) * w[f] for f, column in enumerate(columns))
        return scale * (hidden @ weights["w2"])

    for own in slices_of(problem, _ENTRIES):
        operands.append((as_tensor(own.x), as_tensor(own.scale)))
        labels.append(as_tensor(own.labels, torch.int64))
    return _BySlice(problem, weights, forward, [(operands, labels)], [], compiled=True)
