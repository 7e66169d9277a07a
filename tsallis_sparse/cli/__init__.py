"""The `tsallis-sparse` command: it parses, calls and prints."""

import argparse
import gc
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

import tsallis_sparse
from tsallis_sparse._util.messages import DivergedError, DoubtWarning, printable
from tsallis_sparse.cli.commands import COMMANDS
from tsallis_sparse.cli.stop import FAILED, Stop, refusals_as_stops
from tsallis_sparse.measure import allocator


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


class _ShowVersion(argparse.Action):
    """argparse's own would need the version, and so git, before every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(tsallis_sparse.__version__)
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tsallis-sparse", description="A sparse GCN with a Tsallis loss.")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for add_arguments in COMMANDS:
        name, text = add_arguments.__name__, add_arguments.__doc__
        # An abbreviation that works today would break when a flag is added.
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        # Before Python 3.14, argparse takes a list such as -2,-1 for a flag.
        command._negative_number_matcher = re.compile(r"-\.?\d")
        add_arguments(command)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            with refusals_as_stops():
                parsed = parser.parse_args(arguments)
                if parsed.command == "profile" and arguments is None:  # It times in this process.
                    allocator.restart_tuned("-m", "tsallis_sparse", *sys.argv[1:])
                if not getattr(parsed, "coordinator", None):
                    return _execute(parsed)
                from tsallis_sparse.cli.supervisor import supervise

                return supervise(parsed, _execute)
        except Stop as stop:
            print("error:", *map(printable, stop.cause.splitlines()), file=sys.stderr)
            return stop.status


def _execute(parsed: argparse.Namespace) -> int:
    with _lasting_objects():
        import jax

        from tsallis_sparse.cli.out import check_out

        command = import_module(f"{__name__}.{parsed.command}")
    check_out(parsed)
    try:
        status = command.execute(parsed)
        if getattr(parsed, "coordinator", None):
            jax.distributed.shutdown()  # It waits for the others.
        return status
    except (DivergedError, MemoryError) as error:
        # All processes see a loss diverge, and the first has its record to print.
        may_follow = isinstance(error, DivergedError) and bool(getattr(parsed, "process_id", 0))
        raise Stop(FAILED, str(error) or "out of memory", may_follow) from error
    except jax.errors.JaxRuntimeError as error:
        raise Stop(FAILED, str(error), may_follow=True) from error


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """What the first imports make lasts, and searching it for garbage slows a short run."""
    if "jax" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    kind = "warning" if isinstance(message, DoubtWarning) else "note"
    print(f"{kind}: {printable(message)}", file=sys.stderr)
