"""How a contender enters the step that `fit` runs. The loss and the optimizer stay `fit`'s."""

import runpy
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path

import scipy.sparse as sp

from tsallis_sparse import gcn
from tsallis_sparse._util.arrays import Array, PyTree
from tsallis_sparse.data.dataset import Features
from tsallis_sparse.data.features import dense as as_dense
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.architecture import Architecture
from tsallis_sparse.engine.backends import dense
from tsallis_sparse.engine.backends.interface import Backend, Format, PlainFormat
from tsallis_sparse.engine.operator import Operator

REFERENCE, DENSE = "jraph", "dense"


class Form(StrEnum):
    """Named by the engine's savings that a contender gets."""

    PAGE = "none"
    WHOLE = "Â X once"
    PLANNED = "all"


def forms_of(name: str) -> list[Form]:
    """It must be right in the first. It runs in the last in which it is right."""
    if name in backends.NAMES:
        return [Form.PLANNED]
    return {REFERENCE: [Form.PAGE], DENSE: [Form.WHOLE]}.get(name, [Form.WHOLE, Form.PLANNED])


def backend_of(name: str, platform: str) -> Backend:
    if name in backends.NAMES or name == REFERENCE:
        return backends.choose_backend("segment" if name == REFERENCE else name, platform)
    return Backend(name, PlainFormat(sp.csr_array.toarray if name == DENSE else _function(name)))


def nearest_backend(name: str) -> str:
    """The one of ours whose memory a contender's is estimated by."""
    return name if name in backends.NAMES else "segment"


def _function(name: str) -> Callable[[sp.csr_array], PyTree]:
    file, _, function = name.rpartition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))  # As for a script.
    names = runpy.run_path(file)
    if not callable(names.get(function)):
        raise ValueError(f"{file} has no function {function}")
    return names[function]


def architecture_of(form: Form, backend: Backend) -> Architecture | None:
    """None is the fused GCN."""
    if form is Form.PAGE:
        return Architecture(_reference_inputs, _reference_logits)
    if form is Form.WHOLE:
        return Architecture(partial(_propagated_inputs, backend.format), _propagated_logits)
    return None


def _reference_inputs(graph: Normalized, features: Features) -> PyTree:
    return gcn.graph(graph.adjacency), as_dense(features)


def _reference_logits(weights: PyTree, inputs: PyTree) -> Array:
    return gcn.logits(weights.layers(), *inputs)


def _propagated_inputs(sparse_format: Format, graph: Normalized, features: Features) -> PyTree:
    a_hat = graph.explicit(graph.rows)
    a_hat.sort_indices()
    matrix = sparse_format.build(a_hat, a_hat.data, sparse_format.sizes(a_hat))
    return Operator(matrix, transpose=None), graph.propagate(as_dense(features))


def _propagated_logits(weights: PyTree, inputs: PyTree) -> Array:
    (w1, w2), (a_hat, propagated) = weights.matrices, inputs
    return a_hat @ dense.mlp(propagated, w1, w2, keep=None)
