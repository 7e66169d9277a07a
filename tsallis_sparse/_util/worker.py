"""A module or an object in a process of its own, which sits idle until it is called.

The benchmarks load this file alone, to measure older commits, so it imports nothing of the package.
"""

import inspect
import os
import pickle
import pkgutil
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_RESUME = "resume the generator"
OUT_OF_MEMORY = "it does not fit in memory"


class WorkerError(RuntimeError):
    """The process ended. The message is its last error, and a note holds all that it printed."""


class Worker:
    """Serves "module", or an instance of "module:Class". Its NotImplementedError is raised here.

    After `deadline`, by `time.monotonic`, waiting for an answer raises TimeoutError. The process is
    ended once `has_room` says no. It imports from `folder`, and without one as this process does.
    """

    def __init__(
        self,
        target: str,
        environment: Mapping[str, str] = {},
        folder: Path | None = None,
        python: str = sys.executable,
        deadline: float | None = None,
        launcher: Sequence[str] = (),
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        self.deadline, self._has_room = deadline, has_room
        paths = sys.path if folder is None else [str(folder)]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*launcher, python, "-P", __file__, target, *paths],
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
            answer = pickle.load(self._process.stdout)
        except EOFError:
            raise self._ending() from None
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


def _serve(name: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not end up among the answers.
    calls, target = os.fdopen(os.dup(0), "rb"), pkgutil.resolve_name(name)
    target = target() if inspect.isclass(target) else target
    generator: Iterator[object] = iter(())
    while calls.peek(1):
        method, given = pickle.load(calls)
        try:
            answer = next(generator, None) if method == _RESUME else getattr(target, method)(*given)
        except NotImplementedError as skip:
            answer = skip
        if inspect.isgenerator(answer):
            generator, answer = answer, None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    sys.path[:0] = sys.argv[2:]
    _serve(sys.argv[1])
