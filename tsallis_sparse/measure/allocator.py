"""The memory of a process that is timed.

glibc returns large blocks to the system as they are freed, and the page faults of mapping them
again can double a step. So while steps are timed it keeps them, in huge pages. Drawing and
preparing run as in any other program, so that the peak is the one that a user would see.
"""

import ctypes
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

# These can be set only before a process starts. Other arenas than the first map every large block.
TUNABLES = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1"}
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # The names of mallopt's parameters.


def restart_tuned(*arguments: str) -> None:
    """Replace this process by Python with these arguments, if that is needed to tune it."""
    if sys.platform == "linux" and not TUNABLES.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *arguments], os.environ | TUNABLES)


def keep_freed_memory() -> None:
    _glibc("mallopt", _MMAP_MAX, 0)
    _glibc("mallopt", _TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    gc.collect()  # JAX lets go of the NumPy arrays that it adopted only at a collection.
    _glibc("mallopt", _MMAP_MAX, 2**16)
    _glibc("mallopt", _TRIM_THRESHOLD, 2**26)
    _glibc("malloc_trim", 0)


def reset_peak() -> None:
    """Only Linux can. Elsewhere the peak remains that of the process's whole life."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def resident_bytes() -> int:
    """0 outside Linux, where no memory is kept."""
    return _status("VmRSS") if sys.platform == "linux" else 0


def peak_bytes() -> int:
    """This process's largest resident size so far."""
    if sys.platform == "linux":
        # getrusage would include the peak of the parent process.
        return _status("VmHWM")
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _status(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])


def _glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), function):
        getattr(library, function)(*arguments)
