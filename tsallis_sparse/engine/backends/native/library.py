"""Finds the compiled kernels, and registers them with JAX on first use."""

import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jax

from tsallis_sparse._util.arrays import Array

_HANDLERS = {
    "cpu": (
        "spmm",
        "entry_dots",
        "attend",
        "attend_gradient",
        "tiled_spmm",
        "mlp",
        "mlp_gradient",
        "layer",
        "layer_gradient",
        "dot",
        "transposed_dot",
        "tsallis",
        "balanced_tsallis",
        "sliced_logits",
        "sliced_loss",
    ),
    "gpu": ("spmm", "mlp", "mlp_gradient"),
}
_HOW_TO_BUILD = {
    "cpu": "install a C++17 compiler (g++ or clang++), then reinstall tsallis-sparse with "
    "pip install --force-reinstall --no-deps --no-cache-dir",
    "gpu": "reinstall tsallis-sparse with TSALLIS_SPARSE_CUDA=1 set, or run make kernels in a "
    "clone; a driver below 580 or a card older than the T4 needs CUDA 12's nvcc, named by CUDACXX",
}


def why_unavailable(platform: str) -> str | None:
    """None once the kernels for `platform` are ready to be called."""
    if platform not in _HANDLERS:
        return f"the native back end has no kernels for a {platform}"
    try:
        _load(platform)
    except OSError as error:
        return f"the native back end {error}: {_HOW_TO_BUILD[platform]}"
    return None


def call(
    name: str, shapes: list[tuple[int, ...]], *operands: Array | None, **attributes: object
) -> Sequence[jax.Array]:
    """A kernel's float32 results, of those shapes."""
    results = [jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]
    kernel = jax.ffi.ffi_call(f"tsallis_sparse_{name}", results, vmap_method="sequential")
    return kernel(*(operand for operand in operands if operand is not None), **attributes)


def instruction_set() -> str:
    """Which build of the CPU kernels runs here."""
    name = _load("cpu").tsallis_instruction_set
    name.restype = ctypes.c_char_p
    return name().decode()


@cache
def _load(platform: str) -> ctypes.CDLL:
    # An editable install keeps the sources and the built files in two folders.
    folders = sys.modules["tsallis_sparse.engine.backends.native"].__path__
    paths = [path for folder in folders for path in Path(folder).glob(f"_{platform}_kernels.so")]
    if not paths:
        raise OSError(f"was not built for the {platform.upper()}")
    try:
        library = ctypes.CDLL(str(paths[0]))
    except OSError as error:
        raise OSError(f"does not load ({error})") from error
    if platform == "gpu":
        _check_card(library)
    for name in _HANDLERS[platform]:
        handler = jax.ffi.pycapsule(getattr(library, f"tsallis_sparse_{name}"))
        jax.ffi.register_ffi_target(
            f"tsallis_sparse_{name}", handler, platform={"cpu": "cpu", "gpu": "CUDA"}[platform]
        )
    return library


def _check_card(library: ctypes.CDLL) -> None:
    """Now, while `auto` can still choose another back end, and not at the first step."""
    card = jax.local_devices(backend="gpu")[0]
    library.tsallis_why_not_on.restype = ctypes.c_char_p
    if reason := library.tsallis_why_not_on(card.local_hardware_id):
        raise OSError(f"does not run on this {card.device_kind} ({reason.decode()})")
