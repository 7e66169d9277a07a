import os
from pathlib import Path

import jax
import pytest

from tsallis_sparse.cli import main
from tsallis_sparse.engine import backends
from tsallis_sparse.engine.backends.native.library import why_unavailable

jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["TSALLIS_SPARSE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    # This process and its commands compile each program once, in a cache of their own, since its
    # writes take no lock. Their graphs are so small that compiling costs more than running.
    settings = {
        "compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "persistent_cache_min_compile_time_secs": 0,
        "disable_most_optimizations": True,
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
