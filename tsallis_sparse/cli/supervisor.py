"""On several hosts the command watches, and a child of it trains.

When a process goes, JAX hangs or aborts, and says little of why. The supervisor holds no JAX, so it
always can end its child in time, with the one cause that every process then gives.
"""

import ipaddress
import json
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from argparse import Namespace
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from tsallis_sparse._util.checks import check_count, real
from tsallis_sparse._util.version import find_version
from tsallis_sparse.cli.hosts import DISAGREE, Hosts, Link
from tsallis_sparse.cli.stop import FAILED, INTERRUPTED, TERMINATED, Stop, refusals_as_stops

_GRACE_SECONDS = 3  # For the news of what an error followed from, and for the child to end.


def supervise(arguments: Namespace, work: Callable[[Namespace], int]) -> int:
    _check(arguments)
    index = arguments.process_id

    def on_signal(number: int, _: object) -> NoReturn:
        status = INTERRUPTED if number == signal.SIGINT else TERMINATED
        raise Stop(status, f"process {index} was stopped by {signal.Signals(number).name}")

    handlers = {n: signal.signal(n, on_signal) for n in (signal.SIGINT, signal.SIGTERM)}
    hosts, child = Hosts(index, arguments.processes), None
    try:
        arguments.bind = bind_address(arguments.coordinator)
        meeting = arguments.coordinator, arguments.bind, _claims(arguments), arguments.join_timeout
        arguments.place = hosts.meet(*meeting)
        child = _Child(lambda: work(arguments), index, hosts)
        child.wait()
        hosts.tell_all(done=True)
        return 0
    except Stop as stop:
        for number in handlers:
            signal.signal(number, signal.SIG_IGN)
        hosts.tell_all(status=stop.status, cause=stop.cause)
        raise
    finally:
        if child is not None:
            child.end()
        hosts.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def bind_address(address: str) -> str:
    if given := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
        return given
    host, _, port = address.rpartition(":")
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:  # On the host itself its name may mean loopback, as it does on Debian.
        return address if host == "localhost" else f"[::]:{port}"
    return address


def _check(arguments: Namespace) -> None:
    processes, address = arguments.processes, arguments.coordinator
    if processes is None or arguments.process_id is None:
        raise ValueError("--coordinator needs --processes and --process-id")
    port = address.rpartition(":")[2]
    if not (":" in address and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--coordinator must be HOST:PORT, not {address!r}")
    check_count("--processes", processes, 1)
    check_count("--process-id", arguments.process_id, 0, processes - 1)
    real(above=0)("--join-timeout", arguments.join_timeout)
    if arguments.shards % processes:
        raise ValueError(f"--shards must be a multiple of the {processes} processes")


def _claims(arguments: Namespace) -> dict[str, object]:
    """What must agree before JAX starts. The other settings and the graph are compared after."""
    claims = {"version": find_version(), "JAX's version": version("jax")}
    flags = {f"--{name}": getattr(arguments, name) for name in ("processes", "shards", "device")}
    return {**claims, "command": arguments.command, **flags}


class _Child:
    def __init__(self, work: Callable[[], int], index: int, hosts: Hosts) -> None:
        self._name, self._hosts, self._keeps_log = f"process {index}", hosts, False
        log, name = tempfile.mkstemp(prefix="tsallis-sparse-", suffix=".log")
        ours, theirs = socket.socketpair()
        sys.stdout.flush()
        self._log, self._link = Path(name), Link(ours)
        self._pid: int | None = os.fork()
        if self._pid == 0:
            ours.close()
            hosts.close()
            _work_and_report(work, theirs, log, self._log)
        theirs.close()
        os.close(log)

    def wait(self) -> None:
        """Until it has finished. Raises Stop if it, or any other process, cannot."""
        while not select.select([self._link], [], [], 0)[0]:
            self._hosts.listen(self._link)
        try:
            stop = Stop(**self._link.receive()[0])
        except (EOFError, IndexError):
            code = self._reap()
            if code == 0:
                return
            how = f"by {signal.Signals(-code).name}" if code < 0 else f"with status {code}"
            hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
            stop = Stop(FAILED, f"it was ended {how}{hint}", may_follow=code == -signal.SIGABRT)
        if not stop.may_follow:
            is_of_all = stop.cause.startswith(DISAGREE)
            raise Stop(stop.status, stop.cause if is_of_all else f"{self._name}: {stop.cause}")
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            self._hosts.listen()
        self._keeps_log = True
        raise Stop(FAILED, f"{self._name}: {stop.cause}; on its host, JAX's log is {self._log}")

    def end(self) -> None:
        """SIGTERM comes first, because it lets the files of a result be moved together."""
        if self._pid is not None:
            os.kill(self._pid, signal.SIGTERM)
            select.select([self._link], [], [], _GRACE_SECONDS)
            os.kill(self._pid, signal.SIGKILL)
            self._reap()
        if not self._keeps_log:
            self._log.unlink(missing_ok=True)

    def _reap(self) -> int:
        assert self._pid is not None
        pid, self._pid = self._pid, None
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _work_and_report(
    work: Callable[[], int], supervisor: socket.socket, log: int, log_path: Path
) -> NoReturn:
    def end_with_supervisor() -> NoReturn:
        supervisor.recv(1)
        log_path.unlink(missing_ok=True)
        os._exit(FAILED)

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        # What JAX's C++ prints goes to the log, and only Python's text to the user.
        sys.stdout, sys.stderr = (os.fdopen(os.dup(n), "w", buffering=1) for n in (1, 2))
        os.dup2(log, 1)
        os.dup2(log, 2)
        threading.Thread(target=end_with_supervisor, daemon=True).start()
        with refusals_as_stops():
            status = work()
        sys.stdout.flush()
        os._exit(status)
    except Stop as error:
        stop = error
    except BaseException as error:
        os.write(log, traceback.format_exc().encode())
        stop = Stop(FAILED, repr(error), may_follow=True)
    # It stays, or the others would fail before they have heard the cause.
    supervisor.sendall(json.dumps(vars(stop) | {"cause": stop.cause[:2000]}).encode() + b"\n")
    end_with_supervisor()
