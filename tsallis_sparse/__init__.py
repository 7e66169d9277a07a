"""A sparse GCN in JAX, trained with a masked Tsallis loss.

The model is in gcn.py, and the loss in losses.py. `fit` trains that model with the fast step in
engine/, by one of the methods in methods/.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each public name, and its module.
_PUBLIC = {
    "Audit": "study.audit",
    "Dataset": "data.dataset",
    "DivergedError": "_util.messages",
    "Fit": "engine.predictors",
    "Model": "saved.model",
    "Result": "fitting",
    "Sparse": "engine.sparse",
    "Trainer": "engine.trainer",
    "Training": "fitting",
    "audit": "study.audit",
    "corrupt": "data.noise",
    "fit": "fitting",
    "gcn": "gcn",
    "hold_out": "data.splits",
    "load": "data.readers.load",
    "load_model": "saved.model",
    "masked_tsallis_loss": "losses",
    "prepare": "fitting",
    "propagator": "engine.operator",
    "sbm": "data.sbm",
    "scale": "scaling",
    "sparse": "engine.sparse",
    "split": "data.splits",
    "sweep": "study.sweep",
}

if TYPE_CHECKING:  # The same names, for editors and type checkers.
    from tsallis_sparse import gcn as gcn
    from tsallis_sparse._util.messages import DivergedError as DivergedError
    from tsallis_sparse.data.dataset import Dataset as Dataset
    from tsallis_sparse.data.noise import corrupt as corrupt
    from tsallis_sparse.data.readers.load import load as load
    from tsallis_sparse.data.sbm import sbm as sbm
    from tsallis_sparse.data.splits import hold_out as hold_out
    from tsallis_sparse.data.splits import split as split
    from tsallis_sparse.engine.operator import propagator as propagator
    from tsallis_sparse.engine.predictors import Fit as Fit
    from tsallis_sparse.engine.sparse import Sparse as Sparse
    from tsallis_sparse.engine.sparse import sparse as sparse
    from tsallis_sparse.engine.trainer import Trainer as Trainer
    from tsallis_sparse.fitting import Result as Result
    from tsallis_sparse.fitting import Training as Training
    from tsallis_sparse.fitting import fit as fit
    from tsallis_sparse.fitting import prepare as prepare
    from tsallis_sparse.losses import masked_tsallis_loss as masked_tsallis_loss
    from tsallis_sparse.saved.model import Model as Model
    from tsallis_sparse.saved.model import load_model as load_model
    from tsallis_sparse.scaling import scale as scale
    from tsallis_sparse.study.audit import Audit as Audit
    from tsallis_sparse.study.audit import audit as audit
    from tsallis_sparse.study.sweep import sweep as sweep

    __version__: str
else:
    __all__ = list(_PUBLIC)

    def __getattr__(name: str) -> object:
        """JAX is imported when a name is first used, so that `--help` need not wait for it."""
        if name == "__version__":  # It may have to ask git.
            return import_module(f"{__name__}._util.version").find_version()
        if name not in _PUBLIC:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module(f"{__name__}.engine.devices")  # It must see any fork that follows.
        module = import_module(f"{__name__}.{_PUBLIC[name]}")
        return module if name == "gcn" else getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
