"""The benchmarks. asv imports every module here, but no folder without an __init__.py."""

import gc

from bench import releases as releases  # Before any import of `tsallis_sparse.measure`.

# asv starts a process for each point. With the usual 700, searching what JAX's import makes for
# garbage slows every one.
gc.set_threshold(1_000_000)
