"""The sparse product as a JAX primitive, so that no transformation looks inside it.

The sum over a matrix's entries of value × (left[row] · right[column]) is linear in each of its
three factors. The primitive takes the others, and gives the sum's gradient in the missing one:
A right, Aᵀ left, or a dot product for each entry. So its transpose only changes which is missing.
A constant matrix holds its values itself, and has two factors.

The operands are the leaves of the pair (factors, form). `batches` has an entry for each vmap,
outermost first, with every leaf's axis: 0 or None. The factors are always batched in front.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.tree_util import PyTreeDef

from tsallis_sparse._util.arrays import PyTree

Batches = tuple[tuple[int | None, ...], ...]


class Factors(NamedTuple):
    """The result is the first of them that is None."""

    left: Any = None  # [rows, width]
    right: Any = None  # [columns, width]
    values: Any = None  # [entries]

    def given(self) -> list[str]:
        return [name for name in self._fields if getattr(self, name) is not None]

    def missing(self) -> str:
        return next(name for name in self._fields if getattr(self, name) is None)


class Form(Protocol):
    """A pytree that holds what is constant in the product."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def weights(self) -> PyTree: ...

    def contract(self, factors: Factors, portable: bool) -> jax.Array:
        """The missing factor. It needs no gradient, and if portable calls no kernel of ours."""


def contract(form: Form, factors: Factors) -> jax.Array:
    """The missing factor, in float32 or wider."""
    dtype = jnp.result_type(jnp.float32, *jax.tree.leaves((factors, form.weights)))
    leaves, tree = jax.tree.flatten((jax.tree.map(lambda a: a.astype(dtype), factors), form))
    with jax.named_scope("sparse"):
        return _primitive.bind(*_varying_alike(*leaves), tree=tree, batches=())


def _varying_alike(*arrays: jax.Array) -> list[jax.Array]:
    """Under shard_map, the product varies over every mesh axis that an operand varies over."""
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*own)
    return [
        jax.lax.pcast(array, tuple(sorted(every - axes, key=str)), to="varying")
        for array, axes in zip(arrays, own, strict=True)
    ]


def _result_type(*leaves: ShapedArray, tree: PyTreeDef, batches: Batches) -> ShapedArray:
    """It is sharded as the first dense factor is, but values are whole on every device."""
    (factors, form), x = tree.unflatten(leaves), leaves[0]
    if factors.missing() == "values":
        whole = x.sharding.update(spec=jax.P(*x.sharding.spec[:-2], None))
        return x.update(shape=(*x.shape[:-2], form.rows.shape[-1]), sharding=whole, weak_type=False)
    rows = form.shape[factors.missing() == "right"]
    return x.update(shape=(*x.shape[:-2], rows, x.shape[-1]), weak_type=False)


def _compute(
    *leaves: jax.Array, tree: PyTreeDef, batches: Batches, portable: bool = False
) -> jax.Array:
    def compute(*leaves: jax.Array) -> jax.Array:
        factors, form = tree.unflatten(leaves)
        return form.contract(factors, portable)

    for axes in reversed(batches):
        compute = jax.vmap(compute, axes)
    sharding = _result_type(*map(jax.typeof, leaves), tree=tree, batches=batches).sharding
    if explicit := sharding.mesh.explicit_axes:  # Gathers and kernels have no sharding rules.
        compute = jax.sharding.auto_axes(compute, axes=explicit, out_sharding=sharding)
    return compute(*leaves)


def _lower(context: mlir.LoweringRuleContext, *operands: object, **params: object) -> Any:
    portable = context.module_context.lowering_parameters.for_export
    lower = mlir.lower_fun(partial(_compute, portable=portable), multiple_results=False)
    return lower(context, *operands, **params)


def _count_factors(tree: PyTreeDef) -> int:
    return tree.children()[0].num_leaves


def _jvp(
    primals: Sequence[jax.Array], tangents: Sequence[jax.Array], **params: Any
) -> tuple[jax.Array, jax.Array]:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    if any(i >= _count_factors(params["tree"]) for i in moving):  # Zero would be wrong.
        raise ValueError(_NO_GRADIENT)
    terms = [
        _primitive.bind(
            *primals[:i], ad.instantiate_zeros(tangents[i]), *primals[i + 1 :], **params
        )
        for i in moving or [0]
    ]
    return _primitive.bind(*primals, **params), reduce(jnp.add, terms)


def _transpose(
    cotangent: jax.Array, *operands: jax.Array, tree: PyTreeDef, batches: Batches
) -> list[jax.Array | None]:
    linear = [i for i, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    if linear[-1] >= _count_factors(tree):
        raise ValueError(_NO_GRADIENT)
    (position,), (factors, form) = linear, tree.unflatten(operands)
    swap = {factors.missing(): ad.instantiate_zeros(cotangent), factors.given()[position]: None}
    leaves, tree = jax.tree.flatten((factors._replace(**swap), form))
    result = _primitive.bind(*leaves, tree=tree, batches=batches)
    return [result if i == position else None for i in range(len(operands))]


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
    count = _count_factors(tree)
    outermost = tuple(None if axis is None and i >= count else 0 for i, axis in enumerate(axes))
    leaves = [
        leaf
        if front is None
        else batching.bdim_at_front(leaf, axis, batch.size, batch.explicit_mesh_axis)
        for leaf, axis, front in zip(operands, axes, outermost, strict=True)
    ]
    return _primitive.bind(*leaves, tree=tree, batches=(outermost, *batches)), 0


_NO_GRADIENT = (
    "a_hat @ x has a gradient in x, but none in the entries of a_hat. For one, multiply by "
    "ts.sparse(a).with_values(values). If you want none, write "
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
