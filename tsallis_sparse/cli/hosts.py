"""The supervisors' own connections: who has joined, whether they agree, and who is still there.

Each connects to process 0, which passes on why any of them stopped. A message is a line of JSON.
"""

import ipaddress
import json
import os
import select
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from tsallis_sparse._util.messages import some
from tsallis_sparse.cli.stop import FAILED, REFUSED, Stop

SILENCE_SECONDS = 20  # After which a process counts as lost.
_BEAT_SECONDS = 0.5
DISAGREE = "the processes disagree"
Message = dict[str, Any]


class Endpoint(NamedTuple):
    address: str | None  # At which the others reach this process.
    local_rank: int  # Among the processes that see the same GPUs.


class Link:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(1)
        self.connection, self.heard, self._unread = connection, time.monotonic(), b""

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, **message: object) -> None:
        with suppress(OSError):  # Receiving will tell.
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[Message]:
        """Raises EOFError once the other end has gone, or has turned out to be no supervisor."""
        try:
            received = self.connection.recv(2**16)
            *lines, self._unread = (self._unread + received).split(b"\n")
            messages = [dict(json.loads(line)) for line in lines]
        except (OSError, ValueError, TypeError) as error:
            raise EOFError from error
        if not received or self._unread[:1] not in b"{":
            raise EOFError
        self.heard = time.monotonic()
        return messages


class Hosts:
    def __init__(self, index: int, count: int) -> None:
        self._index, self._count, self._next_beat = index, count, 0.0
        self._links: dict[int, Link] = {}
        self._pending: list[Link] = []  # They have connected, and are not registered yet.
        self._gpus = {index: _visible_gpus()}  # Process 0 learns the others'.

    def meet(self, address: str, bind: str, claims: Message, seconds: float) -> Endpoint:
        """Returns once all have joined and agree."""
        if self._index == 0:
            return Endpoint(self._admit(bind, claims, seconds), local_rank=0)
        link = self._links[0] = Link(_connect(address, seconds))
        link.send(process=self._index, claims=claims, gpus=self._gpus[self._index])
        while True:
            for message in self.listen():
                if "start" in message:
                    own = _own_address(link)
                    own = message["start"] if _is_loopback(own) else own
                    return Endpoint(own, message["local_rank"])

    def listen(self, *others: Link | socket.socket) -> list[Message]:
        """Waits a moment for news, or for one of `others`. Raises Stop when the run has ended."""
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _BEAT_SECONDS
            self.tell_all()
        ready, news = select.select([*self._links.values(), *others], [], [], _BEAT_SECONDS)[0], []
        for index, link in list(self._links.items()):
            try:
                messages = link.receive() if link in ready else []
            except EOFError:
                cause = "ended without a word: it was killed, or its host went down"
                raise Stop(FAILED, f"process {index} {cause}") from None
            for message in messages:
                if "cause" in message:
                    raise Stop(message["status"], message["cause"])
                if "done" in message:
                    self._links.pop(index).connection.close()
            if time.monotonic() - link.heard > SILENCE_SECONDS:
                cause = "the link between them is down, or its host is"
                silence = f"heard nothing from process {index} for {SILENCE_SECONDS} s"
                raise Stop(FAILED, f"process {self._index} {silence}: {cause}")
            news += messages
        return news

    def tell_all(self, **message: object) -> None:
        for link in (*self._links.values(), *self._pending):
            link.send(**message)

    def close(self) -> None:
        for link in (*self._links.values(), *self._pending):
            link.connection.close()

    def _admit(self, bind: str, claims: Message, seconds: float) -> str | None:
        deadline, fault = time.monotonic() + seconds, None
        with _listener(bind) as listener:  # JAX's coordinator takes the port over.
            while len(self._links) < self._count - 1 and time.monotonic() < deadline:
                self.listen(listener, *self._pending)
                if select.select([listener], [], [], 0)[0]:
                    self._pending.append(Link(listener.accept()[0]))
                for ready in select.select(self._pending, [], [], 0)[0]:
                    if (found := self._register(ready, claims)) and not fault:
                        # Those that are on their way may still hear the cause.
                        fault, deadline = found, min(deadline, time.monotonic() + SILENCE_SECONDS)
        if fault:
            raise Stop(REFUSED, fault)
        if absent := sorted({*range(1, self._count)} - self._links.keys()):
            cause = f"did not join within {seconds:g} s; check its command and --coordinator"
            raise Stop(FAILED, f"process {some(absent)} {cause}")
        reached_at = [_own_address(link) for link in self._links.values()]
        own = min(reached_at, key=_is_loopback, default=None)
        gpus = [self._gpus[index] for index in range(self._count)]
        for index, link in self._links.items():
            link.send(start=own, local_rank=gpus[:index].count(gpus[index]))
        return own

    def _register(self, link: Link, claims: Message) -> str | None:
        """Takes in a process that has said who it is. Returns what is wrong with it."""
        try:
            hello = next((each for each in link.receive() if "process" in each), None)
        except EOFError:
            self._pending.remove(link)
            link.connection.close()
            return None
        if hello is None:
            return None
        index = hello["process"]
        if index in self._links:
            return f"two processes have --process-id {index}"
        if 0 < index < self._count:
            self._pending.remove(link)
            self._links[index], self._gpus[index] = link, hello.get("gpus", [])
        return disagreement({0: claims, index: hello["claims"]})


def disagreement(claims: Mapping[int, Mapping[str, object]]) -> str | None:
    """The first thing that a process claims otherwise than process 0."""
    for index, theirs in claims.items():
        for name in {**claims[0], **theirs}:
            if (own := claims[0].get(name)) != (other := theirs.get(name)):
                values = f"process 0 has {own}, and process {index} has {other}"
                return f"{DISAGREE} in {name}: {values}"
    return None


def _visible_gpus() -> list[str | None]:
    """Equal for processes that see the same GPUs. The second variable is a container's."""
    variables = "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"
    return [socket.gethostname(), *map(os.environ.get, variables)]


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _listener(address: str) -> socket.socket:
    host, port = _host_and_port(address)
    try:
        if host == "::" and not socket.has_dualstack_ipv6():
            return socket.create_server(("", port))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        raise Stop(REFUSED, f"process 0 cannot listen at {address}: {error.strerror}") from error


def _connect(address: str, seconds: float) -> socket.socket:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection(_host_and_port(address), timeout=min(5, seconds))
        except OSError as error:
            if time.monotonic() > deadline:
                cause = f"did not answer at {address} within {seconds:g} s"
                raise Stop(FAILED, f"process 0 {cause}: {error.strerror or error}") from error
            time.sleep(_BEAT_SECONDS)


def _own_address(link: Link) -> str:
    """A listener on every interface sees an IPv4 address as ::ffff:1.2.3.4."""
    return link.connection.getsockname()[0].removeprefix("::ffff:")


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback
