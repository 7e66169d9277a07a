"""A module or an object in a process of its own, which sits idle until it is called."""

import inspect
import os
import pickle
import pkgutil
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
_RESUME = "resume the generator"
Record = dict[str, Any]  # A JSON object. The package's own cannot be imported from an older commit.


def compile_cache(folder: Path = ROOT / ".asv/compiled") -> dict[str, str]:
    """The environment in which JAX keeps every program that it compiles."""
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


class WorkerError(RuntimeError):
    """The process ended. The message is its last line, and a note holds all that it printed."""


class Worker:
    """Serves "module", or an instance of "module:Class". Its NotImplementedError is raised here.

    After `deadline`, by `time.monotonic`, waiting for an answer raises TimeoutError.
    """

    def __init__(
        self,
        target: str,
        environment: Mapping[str, str] = {},
        folder: Path = ROOT,
        python: str = sys.executable,
        deadline: float | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        self._deadline = deadline
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [*launcher, python, "-m", "bench.worker", target],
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
        left = None if self._deadline is None else max(0, self._deadline - time.monotonic())
        if not select.select([self._process.stdout], [], [], left)[0]:
            raise TimeoutError("out of time")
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

    def stream(self, method: str, *arguments: object) -> Iterator[Record]:
        """What a generator yields, as it comes, so that a crash loses none of it."""
        self.call(method, *arguments)
        return iter(lambda: self.call(_RESUME), None)

    def _ending(self) -> WorkerError:
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        last_line = log.rpartition("\n")[2]
        error = WorkerError(last_line if status > 0 and log else f"it ended with status {status}")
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
    _serve(sys.argv[1])
