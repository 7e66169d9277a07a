"""How much memory this process may take, so that what cannot fit is refused before it starts."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import psutil

from tsallis_sparse._util.messages import size

_PROCESS = Path("/proc/self")
_UNLIMITED = 2**60
# By file system: a group's limit, its usage, and the prefix of the totals in its memory.stat.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


class TooLargeError(ValueError):
    """A graph or a run needs more memory than there is."""


def available_bytes() -> float:
    """What this process may still take: of the machine, its control groups and its ulimits."""
    limited = [*_left_in_cgroups(), *_left_by_ulimits()] if sys.platform == "linux" else []
    return max(0, min([psutil.virtual_memory().available, *limited]))


def require(what: str, needed: float, available: float | None = None) -> None:
    available = available_bytes() if available is None else available
    if needed > available:
        raise TooLargeError(
            f"{what} needs about {size(needed)} of memory, and {size(available)} is available"
        )


def room_check() -> Callable[[], bool]:
    """For a `Worker`: whether a tenth of what is available now, or else 2 GB, still is."""
    reserve = min(available_bytes() / 10, 2e9)
    return lambda: available_bytes() > reserve


def release() -> None:
    """Return what one phase has dropped, which would otherwise add to the next one's peak."""
    gc.collect(0)  # JAX lets go of the NumPy arrays that it adopted only at a collection.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _left_by_ulimits() -> Iterator[int]:
    """`ulimit -v` and `ulimit -d` count what is mapped, whether or not it is resident."""
    process = psutil.Process()
    used = process.memory_info()
    for kind, mapped in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - mapped


def _left_in_cgroups() -> Iterator[int]:
    """A group's usage includes its page cache, which the kernel gives up before it kills."""
    if not (_PROCESS / "cgroup").exists():
        return
    for kind, folder in _cgroups(_PROCESS, (_PROCESS / "cgroup").read_text(errors="replace")):
        limit_file, usage_file, total = _CGROUP_FILES[kind]
        try:
            if (limit := int((folder / limit_file).read_text())) > _UNLIMITED:
                continue
            used = int((folder / usage_file).read_text())
            stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        except (OSError, ValueError):  # It does not control memory, or its limit is "max".
            continue
        cached = sum(int(stat.get(f"{total}{age}_file", 0)) for age in ("active", "inactive"))
        yield limit - used + cached


@cache
def _cgroups(process: Path, memberships: str) -> list[tuple[str, Path]]:
    """This process's groups and those above them, where Slurm and systemd put their limits."""
    own, found = {}, []
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        root, mounted = line.split()[3:5]  # A container mounts only its own part of the tree.
        kind = line.partition(" - ")[2].partition(" ")[0]
        if kind in own and own[kind].is_relative_to(root):
            inside = own[kind].relative_to(root)
            found += [(kind, mounted / group) for group in (inside, *inside.parents)]
    return [(kind, at) for kind, at in found if (at / _CGROUP_FILES[kind][0]).exists()]
