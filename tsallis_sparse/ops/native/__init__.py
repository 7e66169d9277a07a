"""Back end `native`: C++ and CUDA kernels, called through `jax.ffi`."""

from tsallis_sparse.ops import dense
from tsallis_sparse.ops.native import calls
from tsallis_sparse.ops.operator import Backend

BACKENDS = {
    "cpu": Backend("native", calls.CsrMatrix, calls.pack, calls.mlp, calls.dot, calls.mean_loss),
    # On a GPU, XLA's own products and its fused loss need no replacing.
    "gpu": Backend(
        "native", calls.CsrMatrix, calls.pack_for_gpu, calls.mlp_on_gpu, dense.dot, dense.mean_loss
    ),
}
