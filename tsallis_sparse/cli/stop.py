"""How a command ends when it cannot finish."""

from collections.abc import Iterator
from contextlib import contextmanager

FAILED, REFUSED, INTERRUPTED, TERMINATED = 1, 2, 130, 143


class Stop(Exception):
    """With `may_follow`, it may be no more than the effect of another process's end."""

    def __init__(self, status: int, cause: str, may_follow: bool = False) -> None:
        self.status, self.cause, self.may_follow = status, cause, may_follow


@contextmanager
def refusals_as_stops() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        # JAX raises the errors of its CPU collectives as ValueError too.
        raise Stop(REFUSED, str(error), may_follow="Gloo" in str(error)) from error
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise Stop(REFUSED, f"{where}{error.strerror or error}") from error
    except KeyboardInterrupt:
        raise Stop(INTERRUPTED, "interrupted") from None
