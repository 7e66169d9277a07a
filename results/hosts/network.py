"""Test hosts in network namespaces, on a switch of their own. It needs root, and iproute2."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LINK = "1gbit"
_PREFIX = f"tsallis-{os.getpid()}"
_SWITCH = f"{_PREFIX}-switch"


def address_of(host: int) -> str:
    return f"192.0.2.{host + 1}"  # A range for documentation. No route leaves the switch.


def _ip(namespace: str, words: str) -> str:
    return subprocess.check_output(["ip", "-n", namespace, *words.split()], text=True)


@contextmanager
def hosts(count: int) -> Iterator[None]:
    names = [_SWITCH, *(f"{_PREFIX}-{host}" for host in range(count))]
    try:
        for name in names:
            subprocess.run(["ip", "netns", "add", name], check=True)
        _ip(_SWITCH, "link add switch up type bridge")
        for host, name in enumerate(names[1:]):
            _ip(_SWITCH, f"link add port{host} type veth peer name eth0 netns {name}")
            _ip(_SWITCH, f"link set port{host} master switch up")
            _ip(name, f"address add {address_of(host)}/24 dev eth0")
            _ip(name, "link set eth0 up")
            _ip(name, "link set lo up")
            limit = f"qdisc add dev eth0 root tbf rate {LINK} burst 32kb latency 100ms"
            subprocess.run(["tc", "-n", name, *limit.split()], check=True)
        yield
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def set_link(host: int, state: str) -> None:
    """At the switch, as a pulled cable would."""
    _ip(_SWITCH, f"link set port{host} {state}")


def sent_bytes(host: int) -> int:
    (link,) = json.loads(_ip(f"{_PREFIX}-{host}", "-json -statistics link show eth0"))
    return link["stats64"]["tx"]["bytes"]


def python_on(host: int, *arguments: object) -> "subprocess.Popen[str]":
    command = ["ip", "netns", "exec", f"{_PREFIX}-{host}", sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
