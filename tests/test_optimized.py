"""The other tests compile without XLA's optimizations. These run again with them, as users do."""

import os
import subprocess
import sys

AGAINST_FLOAT64 = [
    "test_graphs[segment-hub]",
    "test_graphs[native-hub]",
    "test_presets_on_dense_and_sparse_features[gather-noisygl-90-0.03]",
    "test_other_depths_on_shards[4-noisygl-3]",
]


def test_the_optimized_step_equals_the_reference(request):
    dropped = "XLA_FLAGS", "JAX_DISABLE_MOST_OPTIMIZATIONS", "PYTEST_XDIST_WORKER"
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    tests = [f"tests/engine/test_step.py::{name}" for name in AGAINST_FLOAT64]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=request.config.rootpath,
        env=variables | {"TSALLIS_TEST_OPTIMIZED": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
