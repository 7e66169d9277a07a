"""An object in a process of its own, which sits idle until it is called."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


class WorkerError(RuntimeError):
    pass


class Worker:
    """Runs `module`, which calls `serve`. Its NotImplementedError is raised here too."""

    def __init__(
        self,
        module: str,
        environment: Mapping[str, str],
        folder: Path = ROOT,
        python: str = sys.executable,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=folder,
            env={**os.environ, **environment},
        )

    def send(self, method: str, *arguments: Any) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `receive` says why it ended.
            os.write(self._process.stdin.fileno(), pickle.dumps((method, arguments)))

    def receive(self) -> Any:
        assert self._process.stdout is not None
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError:
            status = self._process.wait()
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            raise WorkerError(
                lines[-1] if status > 0 and lines else f"it ended with status {status}"
            ) from None
        if isinstance(answer, NotImplementedError):
            raise answer
        return answer

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.__exit__(None, None, None)
        self._log.close()


def serve(target: Any) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not end up among the answers.
    calls = os.fdopen(0, "rb")
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        try:
            answer = getattr(target, method)(*arguments)
        except NotImplementedError as skip:
            answer = skip
        pickle.dump(answer, answers)
        answers.flush()
