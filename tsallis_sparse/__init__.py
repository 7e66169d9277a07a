"""A sparse GCN in JAX, trained with a masked Tsallis loss."""

from importlib import import_module
from typing import TYPE_CHECKING

# ruff: noqa: F405
__all__ = [
    "Audit",
    "Dataset",
    "DivergedError",
    "Model",
    "Result",
    "Training",
    "audit",
    "corrupt",
    "fit",
    "hold_out",
    "load",
    "load_model",
    "masked_tsallis_loss",
    "prepare",
    "propagator",
    "sbm",
    "split",
    "sweep",
]

if TYPE_CHECKING:
    from tsallis_sparse._public import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        """JAX is imported when a name is first used, so that `--help` need not wait for it."""
        if name == "__version__":  # It may have to ask git.
            return import_module(f"{__name__}.version").find_version()
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}._public"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
