"""Two sparse products to time against ours. Run this file, or name a function to the command:

tsallis-sparse scale --contender native,contender.py:bcsr,contender.py:coo
"""

from dataclasses import dataclass, field

import jax
from jax.experimental.sparse import BCSR


def bcsr(a_hat):
    return BCSR.from_scipy_sparse(a_hat)


@jax.tree_util.register_dataclass
@dataclass
class Coo:
    rows: jax.Array
    columns: jax.Array
    values: jax.Array
    height: int = field(metadata={"static": True})  # Otherwise jit would trace it.

    def __matmul__(self, x):
        return jax.ops.segment_sum(self.values[:, None] * x[self.columns], self.rows, self.height)


def coo(a_hat):
    entries = a_hat.tocoo()
    return Coo(entries.row, entries.col, entries.data, a_hat.shape[0])


if __name__ == "__main__":
    import tsallis_sparse as ts

    # With one value on every axis, it times a single graph.
    found = ts.scale(
        "runs/contender",
        contender=[f"{__file__}:bcsr", f"{__file__}:coo"],
        nodes=10_000,
        eta=0.4,
        method="shannon",
        degree=10,
        degree_exponent=[None],
        features=4,
        hidden=32,
        seeds=0,
    )
    for point in found["points"]:
        print(point["contender"], point["status"], point["step_seconds"])
