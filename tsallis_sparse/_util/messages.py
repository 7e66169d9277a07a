"""What the library tells its user, besides results and refusals."""

import logging
import warnings
from collections.abc import Sequence


class DoubtWarning(UserWarning):
    """A result may be wrong. The command prints it after `warning:`."""


class DivergedError(FloatingPointError):
    """The loss or the predictions turned NaN or infinite.

    >>> ts.fit(ts.sbm(100), "shannon", learning_rate=1e30)
    Traceback (most recent call last):
    tsallis_sparse._util.messages.DivergedError: training diverged: the loss is not finite at step 2
    """


def warn(text: str) -> None:
    warnings.warn(text, DoubtWarning, stacklevel=2)


def note(text: str) -> None:
    """Routine, such as how a file was read. Unless logging is set up, it goes to standard error."""
    logging.getLogger("tsallis_sparse").warning("%s", printable(text))


def printable(text: object) -> str:
    """With control characters spelled out, so that a user's text cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def size(count: float) -> str:
    """Of so many bytes."""
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def some(names: Sequence[object]) -> str:
    """The first few, quoted."""
    shown = ", ".join(map(repr, names[:5]))
    return f"{shown} and {len(names) - 5:,} more" if len(names) > 5 else shown
