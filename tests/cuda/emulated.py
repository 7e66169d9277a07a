"""A pytest plugin: back end `native` runs the GPU's calls and gpu.cu, on the CPU.

See `make check-cuda`. It takes a process to itself, because JAX keeps a kernel's name for good.
"""

import os
import subprocess
from pathlib import Path

import jax
import jaxlib
import pytest

from tsallis_sparse.engine.backends import native
from tsallis_sparse.engine.backends.native import library

SOURCES = Path(native.__file__).parent


@pytest.fixture(autouse=True, scope="session")
def emulated_gpu(tmp_path_factory):
    jax.config.update("jax_platforms", "cpu")
    folder = tmp_path_factory.mktemp("emulated")
    source = (SOURCES / "gpu.cu").read_text()
    source = source.replace("<<<", " * emulated::Launch(").replace(">>>", ")")
    compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-Og", "-shared", "-fPIC"]
    # A card faults on a misaligned vector, which a CPU would load.
    checks = ["-fsanitize=alignment,bounds", "-fno-sanitize-recover=all"]
    headers = ["-I", Path(__file__).parent, "-I", SOURCES, "-include", "traits.h"]
    headers += ["-isystem", Path(jaxlib.__path__[0], "include")]
    output = ["-o", folder / "_cpu_kernels.so"]
    command = [*compiler, *checks, *headers, *output, "-x", "c++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    native.__path__ = [str(folder)]
    native.BACKENDS["cpu"] = native.BACKENDS["gpu"]
    library._HANDLERS["cpu"] = library._HANDLERS["gpu"]
    assert hasattr(library._load("cpu"), "tsallis_why_not_on")  # Not the CPU's own kernels.
