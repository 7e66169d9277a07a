"""The hardware and the versions behind a number. Never the host's name."""

import platform
import re
from functools import cache
from pathlib import Path

import jax
import jaxlib
import numpy as np
import optax
import scipy

from tsallis_sparse._util.threads import usable_cores
from tsallis_sparse._util.version import find_version
from tsallis_sparse.engine.backends.dense import MATMUL_PRECISION
from tsallis_sparse.engine.backends.native import library
from tsallis_sparse.engine.cards import find_card
from tsallis_sparse.study.store import Record


@cache
def describe_environment(device: str) -> Record:
    hardware = {"processor": _processor_name(), "cores": usable_cores()}
    if device == "gpu":
        hardware |= {"gpu": jax.devices("gpu")[0].device_kind, "driver": _gpu_driver()}
    elif library.why_unavailable("cpu") is None:
        hardware["instruction_set"] = library.instruction_set()
    libraries = {module.__name__: module.__version__ for module in (jax, jaxlib, np, scipy, optax)}
    versions = {"tsallis_sparse": find_version(), "python": platform.python_version(), **libraries}
    return {"matmul_precision": MATMUL_PRECISION, "hardware": hardware, "versions": versions}


def _processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"model name\s*: (.+)", listing.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def _gpu_driver() -> str | None:
    try:
        return find_card().driver
    except OSError:
        return None
