"""Carries the hosts' arrays between JAX's processes, as bytes, over its own collectives."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "processes"
_SMALL = 2**20  # Bytes. Below this, sending too much costs less than compiling for each size.


class JaxProcessGroup:
    """See `data.partition.ProcessGroup`."""

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        """One device for each process, in their order."""
        self.index, self.count = jax.process_index(), len(devices)
        self._mesh = Mesh(np.array(devices), (_AXIS,))

    def gather(self, own: np.ndarray) -> list[np.ndarray]:
        lengths = self._lengths([len(own)])[:, 0]
        received = self._run(_all_gather, _packed([own], lengths.max()))
        return _unpacked(received, lengths, own)

    def gather_at_first(self, own: np.ndarray) -> list[np.ndarray]:
        pieces = [own]
        for sender, (length,) in list(enumerate(self._lengths([len(own)])))[1:]:
            sent = own if sender == self.index else own[:0]
            if length:
                received = self._run(_to_first(sender), _packed([sent], length))
                pieces += _unpacked(received, [length], own)
            else:
                pieces.append(sent)
        return pieces if self.index == 0 else []

    def exchange(self, outgoing: Sequence[np.ndarray]) -> list[np.ndarray]:
        own = outgoing[self.index]
        sent = [own[:0] if to == self.index else array for to, array in enumerate(outgoing)]
        lengths = self._lengths([len(array) for array in sent])
        received = self._run(_all_to_all, _packed(sent, lengths.max()))
        pieces = _unpacked(received, lengths[:, self.index], own)
        pieces[self.index] = own
        return pieces

    def _lengths(self, own: list[int]) -> np.ndarray:
        """[processes, len(own)]"""
        return self._run(_all_gather, np.array([own], np.int64).view(np.uint8)).view(np.int64)

    def _run(self, collective: Callable[[jax.Array], jax.Array], own: np.ndarray) -> np.ndarray:
        sharding = NamedSharding(self._mesh, PartitionSpec(_AXIS))
        joined = jax.make_array_from_process_local_data(sharding, own)
        return np.asarray(_program(collective, self._mesh)(joined).addressable_data(0))


def _packed(arrays: Sequence[np.ndarray], longest: int) -> np.ndarray:
    """A row of bytes for each array. Few sizes occur, so few programs are compiled."""
    size = int(longest) * arrays[0].dtype.itemsize * int(np.prod(arrays[0].shape[1:]))
    step = max(2**12, 1 << (size.bit_length() - (0 if size < _SMALL else 3)))
    rows = np.zeros((len(arrays), max(1, -(-size // step)) * step), np.uint8)
    for row, array in zip(rows, arrays, strict=True):
        row[: array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return rows


def _unpacked(rows: np.ndarray, lengths: Iterable[int], like: np.ndarray) -> list[np.ndarray]:
    shapes = [(int(length), *like.shape[1:]) for length in lengths]
    return [np.ndarray(shape, like.dtype, row) for shape, row in zip(shapes, rows, strict=True)]


_all_gather = partial(jax.lax.all_gather, axis_name=_AXIS, tiled=True)
_all_to_all = partial(jax.lax.all_to_all, axis_name=_AXIS, split_axis=0, concat_axis=0, tiled=True)


@cache
def _to_first(sender: int) -> Callable[[jax.Array], jax.Array]:
    return partial(jax.lax.ppermute, axis_name=_AXIS, perm=[(sender, 0)])


@cache
def _program(collective: Callable[[jax.Array], jax.Array], mesh: Mesh) -> jax.stages.Wrapped:
    spec = PartitionSpec(_AXIS)
    return jax.jit(jax.shard_map(collective, mesh=mesh, in_specs=spec, out_specs=spec))
