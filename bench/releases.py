"""All that measuring an earlier commit needs.

asv and the gate install a commit's package, and take the benchmarks from the working tree. So that
every commit is timed alike, `tsallis_sparse.measure` comes from the working tree too. Importing
this file sees to that. A worker runs it as its prelude, because the tree must stay off its path.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PRELUDE = __file__

for name in ("bench", "tsallis_sparse.measure"):
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(ROOT.joinpath(*name.split(".")))]
    sys.modules.setdefault(name, module_from_spec(spec))


def skip_without_rivals() -> None:
    """Raises asv's signal to skip, on a commit whose step takes no other model."""
    try:
        found = find_spec("tsallis_sparse.architectures")
    except ModuleNotFoundError:
        found = None
    if found is None:
        raise NotImplementedError("this commit's step takes no other model")


def skip_unless_it_calls(kernel: str, program: Any) -> None:
    """A commit without that form would be counted on the usual one."""
    if kernel not in program.as_text():
        raise NotImplementedError(f"this commit has no kernel {kernel}")


@contextmanager
def skipping_the_unknown() -> Iterator[None]:
    """On a commit from before a method or a setting."""
    try:
        yield
    except (ValueError, TypeError) as refusal:
        if re.search("unknown method|has no setting|unexpected keyword", str(refusal)):
            raise NotImplementedError(str(refusal)) from refusal
        raise
