"""The sparse product as a linear JAX primitive, so that no transformation looks inside it.

Its operands are x, then the leaves of the pair (matrix, transpose). `batches` has an entry for
each vmap, outermost first, with every leaf's axis: 0 or None. x is always batched in front.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree_util import PyTreeDef

from tsallis_sparse.engine.backends.interface import Matrix

Batches = tuple[tuple[int | None, ...], ...]


def product(matrix: Matrix, transpose: Matrix | None, x: jax.Array) -> jax.Array:
    """matrix @ x, in float32 or wider. A symmetric matrix needs no transpose."""
    x = x.astype(jnp.result_type(x, jnp.float32, *jax.tree.leaves(matrix.weights)))
    leaves, tree = jax.tree.flatten((matrix, transpose))
    with jax.named_scope("sparse"):
        return _primitive.bind(*_varying_alike(x, *leaves), tree=tree, batches=())


def _varying_alike(*arrays: jax.Array) -> list[jax.Array]:
    """Under shard_map, the product varies over every mesh axis that an operand varies over."""
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*own)
    return [
        jax.lax.pcast(array, tuple(sorted(every - axes, key=str)), to="varying")
        for array, axes in zip(arrays, own, strict=True)
    ]


def _result_type(
    x: ShapedArray, *leaves: ShapedArray, tree: PyTreeDef, batches: Batches
) -> ShapedArray:
    """It is sharded as x is."""
    matrix, _ = tree.unflatten(leaves)
    return x.update(shape=(*x.shape[:-2], matrix.shape[0], x.shape[-1]), weak_type=False)


def _compute(
    x: jax.Array, *leaves: jax.Array, tree: PyTreeDef, batches: Batches, portable: bool = False
) -> jax.Array:
    def multiply(x: jax.Array, *leaves: jax.Array) -> jax.Array:
        return tree.unflatten(leaves)[0].multiply(x, portable=portable)

    for axes in reversed(batches):
        multiply = jax.vmap(multiply, (0, *axes))
    sharding = jax.typeof(x).sharding
    if explicit := sharding.mesh.explicit_axes:  # Gathers and kernels have no sharding rules.
        multiply = jax.sharding.auto_axes(multiply, axes=explicit, out_sharding=sharding)
    return multiply(x, *leaves)


def _lower(context: mlir.LoweringRuleContext, *operands: object, **params: object) -> Any:
    portable = context.module_context.lowering_parameters.for_export
    lower = mlir.lower_fun(partial(_compute, portable=portable), multiple_results=False)
    return lower(context, *operands, **params)


def _jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], **params: object
) -> tuple[jax.Array, jax.Array]:
    (x, *leaves), (x_dot, *leaf_dots) = primals, tangents
    if not all(isinstance(dot, ad.Zero) for dot in leaf_dots):  # Zero would be wrong.
        raise ValueError(_NO_GRADIENT)
    y = _primitive.bind(x, *leaves, **params)
    return y, _primitive.bind(ad.instantiate_zeros(x_dot), *leaves, **params)


def _transpose(
    cotangent: jax.Array, x: object, *leaves: jax.Array, tree: PyTreeDef, batches: Batches
) -> list[jax.Array | None]:
    if any(map(ad.is_undefined_primal, leaves)):
        raise ValueError(_NO_GRADIENT)
    matrix, transpose = tree.unflatten(range(len(leaves)))
    order, tree = jax.tree.flatten((matrix, None) if transpose is None else (transpose, matrix))
    x_bar = _primitive.bind(
        ad.instantiate_zeros(cotangent),
        *(leaves[i] for i in order),
        tree=tree,
        batches=tuple(tuple(axes[i] for i in order) for axes in batches),
    )
    return [x_bar, *[None] * len(leaves)]


def _batch(
    batch: Any,
    operands: Sequence[jax.Array],
    axes: Sequence[int | None],
    *,
    tree: PyTreeDef,
    batches: Batches,
) -> tuple[jax.Array, int | None]:
    if all(axis is None for axis in axes):
        return _primitive.bind(*operands, tree=tree, batches=batches), None
    x = batching.bdim_at_front(operands[0], axes[0], batch.size, batch.explicit_mesh_axis)
    leaves = [
        leaf if axis is None else jnp.moveaxis(leaf, axis, 0)
        for leaf, axis in zip(operands[1:], axes[1:], strict=True)
    ]
    outermost = tuple(None if axis is None else 0 for axis in axes[1:])
    return _primitive.bind(x, *leaves, tree=tree, batches=(outermost, *batches)), 0


_NO_GRADIENT = (
    "a_hat @ x has a gradient in x, but none in the entries of a_hat. If you want none, write "
    "jax.lax.stop_gradient(a_hat) @ x. Under odeint, keep a_hat in a closure instead: it must be "
    "an argument neither of odeint nor of a jitted function around it"
)
_primitive = Primitive("sparse_product")
_primitive.def_impl(jax.jit(_compute, static_argnames=("tree", "batches")))
_primitive.def_abstract_eval(_result_type)
mlir.register_lowering(_primitive, _lower)
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _batch
