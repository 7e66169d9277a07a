"""Types that carry an array's shape, as in `Float[Array, "nodes classes"]`."""

from typing import TYPE_CHECKING, Annotated, TypeAlias

import jax
import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int, PyTree, UInt32
else:  # Importing jaxtyping would slow every command's start.
    Bool = Float = Int = UInt32 = Annotated
    PyTree = object

__all__ = ["Array", "Bool", "Float", "Int", "PyTree", "Scalar", "UInt32"]

Array: TypeAlias = jax.Array | np.ndarray  # Most arrays are made on the host, and move to a device.
Scalar: TypeAlias = Float[Array, ""]
