"""A folder's `records.jsonl`: one record a line, only ever appended to."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from tsallis_sparse._util.files import naming

FORMAT = 1
RECORDS = "records.jsonl"
Record = dict[str, Any]  # A JSON object.
# Every record has these. A key holds them always, and later settings only where they are in use.
FIRST_SETTINGS = {"seed", "train_count", "val_share", "eta", "noise", "method", "q", "loss"}
FIRST_SETTINGS |= {"preset", "steps", "hidden", "backend", "device", "shards"}
_REQUIRED = FIRST_SETTINGS | {"key", "status", "graph", "nodes", "features", "classes"}
_REQUIRED |= {"test_accuracy", "final_q", "step_seconds", "hardware", "versions"}
_OF_GENERATED = {"degree", "homophily", "feature_noise", "degree_exponent"}


class Store:
    """Several processes may share one: each sees the others' records, and none is saved twice."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / RECORDS
        self.records: dict[str, Record] = {}
        self._lock = FileLock(folder / f".{RECORDS}.lock")
        self._bytes_read = self._lines_read = 0
        self._last_line = b""
        self.refresh()

    def refresh(self) -> None:
        """Read what is new, and remove a torn last line. Under the lock, nobody is writing it."""
        with self._lock, naming(self.path), self.path.open("a+b") as file:
            file.seek(self._bytes_read - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # Somebody has edited it.
                self.records, self._bytes_read, self._lines_read = {}, 0, 0
                self._last_line = b""
                file.seek(0)
            for line in file.readlines():
                if _is_torn(line):
                    file.truncate(self._bytes_read)
                    break
                self._lines_read += 1
                if line.strip():
                    record = _parse(line, self.path, self._lines_read)
                    self.records[record["key"]] = record
                if not line.endswith(b"\n"):
                    file.write(b"\n")
                    line += b"\n"
                self._bytes_read += len(line)
                self._last_line = line if line.strip() else self._last_line + line

    def add(self, record: Record) -> Record:
        """Returns what the folder then holds for its key."""
        with self._lock:
            self.refresh()
            if record["key"] not in self.records:
                with naming(self.path), self.path.open("ab") as file:
                    file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
                    file.flush()
                    os.fsync(file.fileno())
                self.refresh()
            return self.records.get(record["key"], record)


def read_records(folder: Path) -> list[Record]:
    """Without changing the folder, which a sweep may be writing to."""
    path = folder / RECORDS
    return [
        _parse(line, path, number)
        for number, line in enumerate(path.read_bytes().splitlines(keepends=True), 1)
        if line.strip() and not _is_torn(line)
    ]


def _is_torn(line: bytes) -> bool:
    if line.endswith(b"\n"):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False


def _parse(line: bytes, path: Path, number: int) -> Record:
    try:
        record = json.loads(line)
        is_newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path}, line {number}, is not a record; mend or delete it") from error
    if is_newer:
        raise ValueError(
            f"{path}, line {number}, has format {record['format']}, and this version reads up to "
            f"{FORMAT}; upgrade tsallis-sparse"
        )
    required = _REQUIRED | ({"graph_options"} if "graph_digest" in record else _OF_GENERATED)
    if missing := sorted(required - record.keys()):
        raise ValueError(f"{path}, line {number}, lacks {', '.join(missing)}; mend or delete it")
    return record


def kept_cross_entropy(record: Record) -> bool:
    """Whether a run asked for the Tsallis loss, and its kept step had q = 1 all the same."""
    if record.get("kept_q") is None or record["loss"] is not None:
        return False
    is_tsallis = "q_curve" in record or record["q"] not in (None, 1)
    return is_tsallis and abs(record["kept_q"] - 1) < 0.01
