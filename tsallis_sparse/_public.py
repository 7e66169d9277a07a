"""Where the public names come from. The package imports this when one is first used."""

# ruff: noqa: F401
from tsallis_sparse.data.dataset import Dataset
from tsallis_sparse.data.load import load
from tsallis_sparse.data.noise import corrupt
from tsallis_sparse.data.sbm import sbm
from tsallis_sparse.data.splits import hold_out, split
from tsallis_sparse.fitting import Result, Training, fit, prepare
from tsallis_sparse.gcn.network import DivergedError
from tsallis_sparse.losses import masked_tsallis_loss
from tsallis_sparse.model import Model, load_model
from tsallis_sparse.ops.propagator import propagator
from tsallis_sparse.study.audit import Audit, audit
from tsallis_sparse.study.sweep import sweep
