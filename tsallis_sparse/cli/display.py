"""Progress on standard error, and aligned text on standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from tsallis_sparse._util.messages import printable

_QUIET_SECONDS = 1.0  # A run shorter than this shows no bar.
_LOG_SECONDS = 10.0


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Yields `show(share done, text)`. Without a terminal it prints a line now and then."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, speed_estimate_period=3600)
    task = bar.add_task("", total=1)
    start = logged = time.monotonic()

    def show(share: float, text: str) -> None:
        nonlocal logged
        now = time.monotonic()
        bar.update(task, completed=share, description=text)
        if console.is_terminal and now - start > _QUIET_SECONDS:
            bar.start()
        elif now - logged > _LOG_SECONDS and 0 < share < 1:
            logged = now
            print(f"{text}, about {(now - start) * (1 / share - 1):.0f} s left", file=sys.stderr)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def print_result(
    as_json: bool, result: object, rows: Iterable[tuple[str, str]], written: Iterable[Path] = ()
) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        print_rows([*rows, *(("wrote", str(path)) for path in written)])


def print_rows(rows: list[tuple[str, str]]) -> None:
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        print(f"{name:<{width}}  {printable(value)}".rstrip())
