"""Writing that leaves an earlier result whole until the new one is complete."""

import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(folder: Path) -> None:
    """Makes the folder, so that a run which could not be saved never starts."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write there: {error.strerror}", str(folder)) from error


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a write to an open file, as on a full disk, does not say which file it is."""
    try:
        yield
    except OSError as error:
        if error.filename:
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_file(path: Path, content: bytes) -> None:
    with naming(path):
        path.write_bytes(content)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields an empty folder. If the block ends well, its files move into `folder` together."""
    check_writable(folder)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as unfinished:
        try:
            with naming(Path(unfinished)):
                yield Path(unfinished)
        except OSError as error:  # The user knows the file by the place where it was to be.
            error.filename = str(error.filename).replace(unfinished, str(folder))
            raise
        files = sorted(Path(unfinished).iterdir())
        if blocked := [file.name for file in files if (folder / file.name).is_dir()]:
            raise ValueError(f"{folder / blocked[0]} is a folder, where a file is to be written")
        with _uninterrupted():
            for file in files:
                file.replace(folder / file.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    with staged(path.parent) as folder, naming(path):
        yield folder / path.name


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and a request to terminate wait until the block ends."""
    waiting: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # Only it handles signals.
    handlers = {
        number: signal.signal(number, lambda caught, _: waiting.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for caught in waiting:
            signal.raise_signal(caught)
