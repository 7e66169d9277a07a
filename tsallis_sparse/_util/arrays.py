"""Types that carry an array's shape, as in `Float[Array, "nodes classes"]`."""

from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree, UInt32

__all__ = ["Array", "Bool", "Float", "Int", "PyTree", "Scalar", "UInt32"]

Array: TypeAlias = jax.Array | np.ndarray  # Most arrays are made on the host, and move to a device.
Scalar: TypeAlias = Float[Array, ""]
