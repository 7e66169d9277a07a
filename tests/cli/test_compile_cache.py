"""The cache of compilations that a command sets up."""

import os
import subprocess
import sys

import pytest

COMPILE = """
from argparse import Namespace
import jax, numpy
from tsallis_sparse.cli.runtime import start_jax
from tsallis_sparse.data.readers.planetoid import cache_folder

def compile_and_find_entry():
    jax.clear_caches()
    assert float(jax.jit(lambda x: x + 1)(numpy.float32(1))) == 2
    (entry,) = (cache_folder() / "compiled").iterdir()
    return entry

start_jax(Namespace(device="cpu"))
entry = compile_and_find_entry()
for size in (0, 100, 100):
    entry.write_bytes(entry.read_bytes()[:size])
    assert compile_and_find_entry().stat().st_size > 200
"""


def test_a_truncated_compilation_is_replaced(tmp_path):
    environment = os.environ | {"TSALLIS_SPARSE_CACHE": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    done = subprocess.run([sys.executable, "-c", COMPILE], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Error reading" not in done.stderr


AUTOTUNING = """
from argparse import Namespace
from jax._src import compiler
from tsallis_sparse.cli.runtime import start_jax

start_jax(Namespace(device="cpu"))
options = compiler.get_compile_options(1, 1)
print(options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir, end="")
"""


@pytest.mark.parametrize("folder", ["", "kept"])
def test_an_empty_cache_folder_turns_off_the_cache_of_autotuning_too(folder, tmp_path):
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
    command = [sys.executable, "-c", AUTOTUNING]
    used = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert used.partition("/")[0] == folder
