"""One file or folder a back end. To add one, write its file and put its name in `NAMES`.

`bcsr.py` needs only a function from a SciPy CSR array to a pytree that has `@`:

    BACKEND = Backend("bcsr", PlainFormat(jax.experimental.sparse.BCSR.from_scipy_sparse))

`interface.py` says what else a back end may replace. `--help` reads this file, so it imports late.
"""

import warnings
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from tsallis_sparse._util.checks import check_name
from tsallis_sparse.settings import RUN_BACKEND

if TYPE_CHECKING:
    from tsallis_sparse.engine.backends.interface import Backend

NAMES = ("segment", "gather", "native")
CHOICES = ("auto", *NAMES)


def choose_backend(name: str, platform: str) -> "Backend":
    check_name("back end", name, CHOICES)
    if name == "auto":
        name = RUN_BACKEND.get() or _fastest(platform)
    module = import_module(f"{__name__}.{name}")
    return module.backend_for(platform) if name == "native" else module.BACKEND


@cache
def _fastest(platform: str) -> str:
    from tsallis_sparse.engine.backends.native.library import why_unavailable

    if reason := why_unavailable(platform):
        name = "gather" if platform == "gpu" else "segment"  # See docs/gpu.md.
        warnings.warn(f"using the slower back end {name}, because {reason}", stacklevel=1)
        return name
    return "native"
