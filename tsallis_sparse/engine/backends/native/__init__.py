"""Back end `native`: C++ and CUDA kernels, called through `jax.ffi`."""

from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.backends.native import calls
from tsallis_sparse.engine.backends.native.csr import CsrMatrix
from tsallis_sparse.engine.backends.native.entries import attend, entry_dots
from tsallis_sparse.engine.backends.native.library import why_unavailable
from tsallis_sparse.engine.backends.native.sliced import ONE_PASS
from tsallis_sparse.engine.backends.native.tiled import TiledMatrix

BACKENDS = {
    "cpu": Backend(
        "native",
        CsrMatrix,
        large_format=TiledMatrix,
        one_pass=ONE_PASS,
        pack=calls.pack,
        mlp=calls.mlp,
        layer=calls.layer,
        dot=calls.dot,
        mean_loss=calls.mean_loss,
        entry_dots=entry_dots,
        attend=attend,
    ),
    # On a GPU, XLA's own products and its fused loss need no replacing.
    "gpu": Backend("native", CsrMatrix, pack=calls.pack_for_gpu, mlp=calls.mlp_on_gpu),
}


def backend_for(platform: str) -> Backend:
    if reason := why_unavailable(platform):
        raise ValueError(reason)
    return BACKENDS[platform]
