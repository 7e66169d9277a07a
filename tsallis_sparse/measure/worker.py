"""A module or an object in a process of its own, which sits idle until it is called."""

import ctypes
import gc
import inspect
import os
import pickle
import pkgutil
import re
import runpy
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_RESUME = "resume the generator"
_SET_PARENT_DEATH_SIGNAL = 1
OUT_OF_MEMORY = "it does not fit in memory"


class WorkerError(RuntimeError):
    """The process ended. The message is its last error, and a note holds all that it printed."""


class Worker:
    """Serves "module", or an instance of "module:Class".

    Its NotImplementedError is raised here, and its warnings are given again here.

    After `deadline`, by `time.monotonic`, waiting for an answer raises TimeoutError. The process is
    ended once `has_room` says no, and never outlives the thread that started it. It imports as this
    process does, unless it is given a `prelude`: a file to run first, which says from where.
    """

    def __init__(
        self,
        target: str,
        environment: Mapping[str, str] = {},
        prelude: str = "",
        folder: Path | None = None,
        python: str = sys.executable,
        deadline: float | None = None,
        launcher: Sequence[str] = (),
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        self.deadline, self._has_room = deadline, has_room
        paths = [] if prelude else sys.path
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*launcher, python, "-P", __file__, target, str(os.getpid()), prelude, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=folder,
            env={**os.environ, **environment},
        )

    def send(self, method: str, *arguments: object) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `receive` says why it ended.
            os.write(self._process.stdin.fileno(), pickle.dumps((method, arguments)))

    def receive(self) -> Any:
        assert self._process.stdout is not None
        while not select.select([self._process.stdout], [], [], 0.05)[0]:
            if self.deadline is not None and time.monotonic() > self.deadline:
                raise TimeoutError("out of time")
            if not self._has_room():
                self._process.kill()
                raise WorkerError(OUT_OF_MEMORY)
        try:
            answer, warned = pickle.load(self._process.stdout)
        except EOFError:
            raise self._ending() from None
        for warning in warned:
            warnings.warn(warning, stacklevel=1)
        if isinstance(answer, NotImplementedError):
            raise answer
        return answer

    def call(self, method: str, *arguments: object) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def stream(self, method: str, *arguments: object) -> Iterator[Any]:
        """What a generator yields, as it comes, so that a crash loses none of it."""
        self.call(method, *arguments)
        return iter(lambda: self.call(_RESUME), None)

    def _ending(self) -> WorkerError:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        # JAX ends a traceback with a remark of its own.
        causes = (
            re.findall(r"^[\w.]*(?:Error|Exception)\b.*", log, re.MULTILINE) or log.splitlines()
        )
        ending = signal.strsignal(-status) if status < 0 else f"status {status}"
        error = WorkerError(causes[-1] if status > 0 and log else f"it ended with {ending}")
        error.add_note(log)
        return error

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.__exit__(None, None, None)
        self._log.close()


class InProcess:
    """A `Worker`'s calls in this process, where starting another would take too long."""

    def __init__(self, target: str) -> None:
        self.deadline: float | None = None
        self._served = pkgutil.resolve_name(target)()

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._served, method)(*arguments)
        except NotImplementedError:
            raise
        except Exception as error:
            raise WorkerError(f"{type(error).__name__}: {error}".partition("\n")[0]) from error

    def close(self) -> None:
        del self._served


def _serve(name: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not end up among the answers.
    gc.disable()  # As the command does: imports leave little garbage, and searching it is slow.
    calls, target = os.fdopen(os.dup(0), "rb"), pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
    target = target() if inspect.isclass(target) else target
    generator: Iterator[object] = iter(())
    while calls.peek(1):
        method, given = pickle.load(calls)
        with warnings.catch_warnings(record=True) as caught:
            try:
                answer = (
                    next(generator, None) if method == _RESUME else getattr(target, method)(*given)
                )
            except NotImplementedError as skip:
                answer = skip
        if inspect.isgenerator(answer):
            generator, answer = answer, None
        pickle.dump((answer, [_portable(each.message) for each in caught]), answers)
        answers.flush()


def _portable(warning: Warning | str) -> Warning:
    """The other process may lack a library's own class of warning."""
    if isinstance(warning, Warning) and type(warning).__module__.startswith("tsallis_sparse"):
        return warning
    return UserWarning(str(warning))


def _end_with(parent: int) -> None:
    """Also in the middle of a call, however the parent ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if sys.platform == "linux":  # A kernel that holds the GIL would starve a thread.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getppid() != parent:
            sys.exit(1)
    else:
        threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    served, parent_id, first_file = sys.argv[1:4]
    sys.path[:0] = sys.argv[4:]
    _end_with(int(parent_id))
    if first_file:
        runpy.run_path(first_file)
    _serve(served)
