"""Runs the native test matrix on the sanitized build in a folder. See `make sanitize`."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

if "LD_PRELOAD" not in os.environ:
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    preloaded = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | preloaded)

import pytest

from tsallis_sparse.engine.backends import native

native.__path__ = [str(Path(sys.argv[1], "tsallis_sparse/engine/backends/native").resolve())]
assert hasattr(ctypes.CDLL(native.library._load("cpu")._name), "__ubsan_handle_add_overflow_abort")
print("instruction set:", native.library.instruction_set())
files = ["tests/engine/test_kernels.py", "tests/engine/test_propagator.py"]
files += ["tests/engine/test_step.py", "tests/test_losses.py", "tests/engine/test_layer.py"]
files += [
    "tests/engine/test_tiled.py",
    "tests/engine/test_one_pass.py",
    "tests/engine/test_sparse.py",
]
sys.exit(pytest.main(["-q", "--capture=sys", "-k", "native or kernel", *files]))
