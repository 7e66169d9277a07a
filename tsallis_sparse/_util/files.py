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
def staged(folder: Path) -> Iterator[Path]:
    """Yields an empty folder. If the block ends well, its files move into `folder` together."""
    check_writable(folder)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as unfinished:
        yield Path(unfinished)
        files = sorted(Path(unfinished).iterdir())
        if blocked := [file.name for file in files if (folder / file.name).is_dir()]:
            raise ValueError(f"{folder / blocked[0]} is a folder, where a file is to be written")
        with _uninterrupted():
            for file in files:
                file.replace(folder / file.name)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    with staged(path.parent) as folder:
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
