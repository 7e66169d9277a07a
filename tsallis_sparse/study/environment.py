"""The hardware and the versions behind a number. Never the host's name."""

import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import optax
import scipy

from tsallis_sparse.ops.dense import MATMUL_PRECISION
from tsallis_sparse.ops.native import library
from tsallis_sparse.threads import usable_cores
from tsallis_sparse.version import VERSION


@cache
def describe_environment(device: str) -> dict[str, Any]:
    hardware = {"processor": processor_name(), "cores": usable_cores()}
    if device == "gpu":
        hardware |= {"gpu": jax.devices("gpu")[0].device_kind, "driver": _gpu_driver()}
    elif library.why_unavailable("cpu") is None:
        hardware["instruction_set"] = library.instruction_set()
    versions = {module.__name__: module.__version__ for module in (jax, jaxlib, np, scipy, optax)}
    return {
        "matmul_precision": MATMUL_PRECISION,
        "hardware": hardware,
        "versions": {"tsallis_sparse": VERSION, "python": platform.python_version(), **versions},
    }


def processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def _gpu_driver() -> str | None:
    if shutil.which("nvidia-smi") is None:
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True).stdout.partition("\n")[0]
