import gc
import os
from importlib.metadata import version
from pathlib import Path

# The graphs are so small that compiling costs more than running, here and in the commands that
# tests start. test_optimized.py sets this variable, and gets the code that users get.
if QUICK := not os.environ.get("TSALLIS_TEST_OPTIMIZED"):
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
    if version("jaxlib").startswith("0.10."):  # Another XLA would abort if it lacked a flag.
        flags = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
        os.environ.setdefault("XLA_FLAGS", flags)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin on the other workers' cores.

import jax
import pytest

from tsallis_sparse.cli import main
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends.native.library import why_unavailable

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_disable_most_optimizations", QUICK)  # A plugin may have imported JAX.
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection searches them.

# The longest come first, so that no worker is left alone with one at the end.
SLOWEST = ["test_scale.py", "test_hosts.py", "test_docs.py", "test_step.py", "test_fitting.py"]
SLOWEST += ["test_strict.py", "test_sweep.py", "test_model.py", "test_native.py"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)
    gc.freeze()  # A full collection then leaves the modules alone.


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["TSALLIS_SPARSE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # The workers and their commands compile each program once. JAX compiles again if it should
    # read an entry that is half written.
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    settings = {
        "compilation_cache_dir": str(shared / "compiled"),
        "persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in settings.items():
        os.environ[f"JAX_{name.upper()}"] = str(value)
        jax.config.update(f"jax_{name}", value)


@pytest.fixture
def native():
    if reason := why_unavailable(jax.default_backend()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(params=backends.NAMES)
def backend(request):
    if request.param == "native":
        request.getfixturevalue("native")
    return request.param


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("TSALLIS_SPARSE_DATA")):
        pytest.skip("TSALLIS_SPARSE_DATA does not name the folder of public graphs")
    return Path(folder)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and returns (status, stdout, stderr)."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
