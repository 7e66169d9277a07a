"""Chooses a back end by name."""

import warnings
from functools import cache

from tsallis_sparse.checks import check_name
from tsallis_sparse.constants import BACKEND_NAMES
from tsallis_sparse.ops import gather, native, segment
from tsallis_sparse.ops.native.library import why_unavailable
from tsallis_sparse.ops.operator import Backend

_WITHOUT_KERNELS = {"gpu": "gather"}  # It beats segment there; see docs/scale.md.


def choose_backend(name: str, platform: str) -> Backend:
    check_name("back end", name, BACKEND_NAMES)
    if name == "auto":
        name = _fastest(platform)
    if name != "native":
        return {"segment": segment.BACKEND, "gather": gather.BACKEND}[name]
    if reason := why_unavailable(platform):
        raise ValueError(reason)
    return native.BACKENDS[platform]


@cache
def _fastest(platform: str) -> str:
    if reason := why_unavailable(platform):
        name = _WITHOUT_KERNELS.get(platform, "segment")
        warnings.warn(f"using the slower back end {name}, because {reason}", stacklevel=1)
        return name
    return "native"
