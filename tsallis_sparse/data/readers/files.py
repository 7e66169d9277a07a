"""A file's bytes, and the limits that keep a small file from filling the memory."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from tsallis_sparse._util.memory import TooLargeError, require
from tsallis_sparse._util.messages import size

# Deflate packs mere repetition 400 to 1,030 times, and tables that are mostly zeros less.
MAX_UNPACKING, FREE_UNPACKED_BYTES = 300, 64e6
MAX_GROWTH, FREE_BYTES = 1000, 256e6
DAMAGED_ARCHIVE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


@contextmanager
def blaming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        title = source if isinstance(source, str | PathLike) else type(source).__name__
        raise ValueError(f"{title}: {error}") from error


def require_room(what: str, needed: float, stored: float, way_out: str) -> None:
    """Refuse to turn `stored` bytes into `needed`, out of all proportion or past the memory."""
    if needed > max(FREE_BYTES, MAX_GROWTH * stored):
        raise TooLargeError(
            f"{what} would take {size(needed)} of memory, which is past the limit of "
            f"{MAX_GROWTH:,} times what is stored; {way_out}"
        )
    require(what, needed)


def read_bytes(path: Path) -> bytes:
    require("reading it", 3 * path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    blocks, unpacked = [], 0
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while block := file.read(1 << 24):
                blocks.append(block)
                unpacked += len(block)
                if unpacked > max(FREE_UNPACKED_BYTES, MAX_UNPACKING * packed.tell()):
                    limit = f"the limit of {MAX_UNPACKING} times its size"
                    raise TooLargeError(f"it unpacks past {limit}; if it is sound, unpack it first")
                require("unpacking it", 2 * unpacked)
    except DAMAGED_ARCHIVE as error:
        raise ValueError(f"cannot unpack it: {error}") from error
    return b"".join(blocks)
