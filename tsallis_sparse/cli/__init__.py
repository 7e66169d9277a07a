"""The `tsallis-sparse` command: it parses, calls and prints."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import jax

from tsallis_sparse.cli import inspect, predict, profile, report, sweep, train
from tsallis_sparse.gcn.network import DivergedError
from tsallis_sparse.messages import DoubtWarning, printable
from tsallis_sparse.version import VERSION

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
_COMMANDS = {
    "train": train,
    "predict": predict,
    "sweep": sweep,
    "report": report,
    "profile": profile,
    "inspect": inspect,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tsallis-sparse", description="A sparse GCN with a Tsallis loss.")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        # An abbreviation that works today would break when a flag is added.
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            parsed = parser.parse_args(arguments)
            return _COMMANDS[parsed.command].execute(parsed)
        except ValueError as error:
            return _stop(REFUSED, error)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            return _stop(REFUSED, f"{where}{error.strerror or error}")
        except (DivergedError, MemoryError, jax.errors.JaxRuntimeError) as error:
            return _stop(FAILED, str(error) or "out of memory")
        except KeyboardInterrupt:
            return _stop(INTERRUPTED, "interrupted")


def _stop(status: int, cause: object) -> int:
    print("error:", *map(printable, str(cause).splitlines()), file=sys.stderr)
    return status


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    kind = "warning" if isinstance(message, DoubtWarning) else "note"
    print(f"{kind}: {printable(message)}", file=sys.stderr)
