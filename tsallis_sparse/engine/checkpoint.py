"""A long run's state, saved now and then, so that the same command resumes it to the same bits.

A resumed method runs again from its start. Each of its stages then finds its saved state, and takes
only the steps that are left. Process 0 alone reads and writes the file.
"""

import io
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from tsallis_sparse._util.files import replacing
from tsallis_sparse._util.messages import note, warn
from tsallis_sparse._util.version import find_version
from tsallis_sparse.data.partition import ProcessGroup
from tsallis_sparse.data.readers.files import DAMAGED_ARCHIVE
from tsallis_sparse.engine.step import State, StepInfo

FORMAT = 1
_SECONDS = 5.0  # Between two saves, at least.
_PATIENCE = 50  # And so many times what the last one took.


class StageState(NamedTuple):
    state: State
    history: list[StepInfo]
    seconds: float = 0.0  # That its steps took.


def find_checkpoint(folder: Path, key: str, other_keys: Iterable[str]) -> Path:
    """The file of the run with this key, or else that of a run whose state it can take over."""
    saved = {path.stem.partition("-")[2]: path for path in folder.glob("checkpoint-*.npz")}
    if saved and key not in saved:
        key = next((other for other in other_keys if other in saved), key)
    for other in sorted(saved.keys() - {key}):
        warn(
            f"{saved[other]} is not resumed, and is kept: its run had other settings or data; "
            "to finish that run, give its own command"
        )
    return folder / f"checkpoint-{key}.npz"


class Checkpoint:
    def __init__(self, path: Path, processes: ProcessGroup) -> None:
        self.path, self._writes = path, processes.index == 0
        self._due = time.monotonic() + _SECONDS
        saved = path.read_bytes() if self._writes and path.exists() else b""
        saved = processes.gather(np.frombuffer(saved, np.uint8))[0].tobytes()
        self._arrays = self._opened(saved) if saved else {}

    def restored(self, stage: int, first: State) -> StageState | None:
        """On the host, and shaped like `first`."""
        if f"{stage}/loss" not in self._arrays:
            return None
        leaves, tree = jax.tree.flatten(first)
        saved = [self._arrays.get(f"{stage}/{i}", np.empty(0)) for i in range(len(leaves))]
        if [leaf.shape for leaf in saved] != [leaf.shape for leaf in leaves]:
            raise ValueError(f"{self.path} does not fit this run; remove it to start again")
        history = StepInfo(self._arrays[f"{stage}/loss"], self._arrays[f"{stage}/q"])
        return StageState(
            jax.tree.unflatten(tree, saved), [history], float(self._arrays[f"{stage}/seconds"])
        )

    def keep(self, stage: int, now: StageState, is_last: bool) -> None:
        """A finished stage waits in memory for the next save."""
        is_due = time.monotonic() >= self._due
        if not self._writes or not (is_due or is_last):
            return
        arrays = dict(enumerate(jax.device_get(jax.tree.leaves(now.state))))
        self._arrays |= {f"{stage}/{i}": leaf for i, leaf in arrays.items()}
        self._arrays[f"{stage}/loss"] = np.concatenate([info.loss for info in now.history])
        self._arrays[f"{stage}/q"] = np.concatenate([info.q for info in now.history])
        self._arrays[f"{stage}/seconds"] = np.array(now.seconds)
        if is_due:
            self._save()

    def choice(self, name: str) -> bool | None:
        """One that was made from free memory, which may be different by now."""
        saved = self._arrays.get(f"choice/{name}")
        return None if saved is None else bool(saved)

    def choose(self, name: str, value: bool) -> None:
        self._arrays[f"choice/{name}"] = np.array(value)
        if self._writes and (self.path.exists() or time.monotonic() >= self._due):
            self._save()

    def finish(self) -> None:
        if self._writes:
            self.path.unlink(missing_ok=True)

    def _save(self) -> None:
        start = time.monotonic()
        arrays: dict[str, Any] = self._arrays | {"format": FORMAT, "version": find_version()}
        with replacing(self.path) as unfinished, unfinished.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())  # A host that loses power must not leave half a file.
        self._due = time.monotonic() + max(_SECONDS, _PATIENCE * (time.monotonic() - start))

    def _opened(self, saved: bytes) -> dict[str, np.ndarray]:
        try:
            arrays = dict(np.load(io.BytesIO(saved), allow_pickle=False))
            is_newer, version = arrays["format"] > FORMAT, str(arrays["version"])
        except (*DAMAGED_ARCHIVE, KeyError, ValueError) as error:
            raise ValueError(f"{self.path} is damaged; remove it to start again") from error
        if is_newer:
            raise ValueError(f"{self.path} was saved by {version}; upgrade tsallis-sparse")
        if self._writes:
            steps = sum(len(array) for name, array in arrays.items() if name.endswith("/loss"))
            note(f"resuming after step {steps}, from {self.path}")
            if version != find_version():
                warn(f"version {version} began this run, so it may not end on that one's bits")
        return arrays
