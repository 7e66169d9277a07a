"""What the library tells its user, besides results and refusals."""

import logging
import warnings
from collections.abc import Sequence


class DoubtWarning(UserWarning):
    """A result may be wrong. The command prints it after `warning:`."""


def warn(text: str) -> None:
    warnings.warn(text, DoubtWarning, stacklevel=2)


def note(text: str) -> None:
    """Routine, such as how a file was read. Unless logging is set up, it goes to standard error."""
    logging.getLogger("tsallis_sparse").warning("%s", printable(text))


def printable(text: object) -> str:
    """With control characters spelled out, so that a user's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def some(names: Sequence[object]) -> str:
    """The first few, quoted."""
    shown = ", ".join(map(repr, names[:5]))
    return f"{shown} and {len(names) - 5:,} more" if len(names) > 5 else shown
