"""Back end `native`: C++ and CUDA kernels, called through `jax.ffi`."""

from dataclasses import replace

from tsallis_sparse.ops import dense
from tsallis_sparse.ops.native import calls
from tsallis_sparse.ops.operator import Backend

BACKENDS = {
    "cpu": Backend(
        "native", calls.CsrMatrix, calls.pack, calls.mlp, calls.layer, calls.dot, calls.mean_loss
    ),
    # On a GPU, XLA's own products and its fused loss need no replacing.
    "gpu": replace(
        dense.xla_backend("native", calls.CsrMatrix), pack=calls.pack_for_gpu, mlp=calls.mlp_on_gpu
    ),
}
