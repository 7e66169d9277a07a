"""The bytes that a step of `train` sends between processes, as the loopback interface counts them.

    python -m bench.studies.traffic PROCESSES [FLAGS OF TRAIN]

Two runs differ only in their steps, so what they send before and after cancels. Other programs'
traffic over loopback is counted too.
"""

import socket
import subprocess
import sys

import psutil

_FEWER, _MORE = 20, 60  # Steps.


def sent_bytes(processes: int, flags: list[str]) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        team = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--processes={processes}"]
    train = [sys.executable, "-m", "tsallis_sparse", "train", "--device=cpu", *team, *flags]
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    members = [
        subprocess.Popen([*train, f"--shards={processes}", f"--process-id={i}"], stdout=sys.stderr)
        for i in range(processes)
    ]
    if status := max(abs(member.wait()) for member in members):
        sys.exit(status)
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


if __name__ == "__main__":
    if not sys.argv[1:] or not sys.argv[1].isdecimal():
        sys.exit(__doc__)
    count, given = int(sys.argv[1]), sys.argv[2:]
    fewer, more = (sent_bytes(count, [*given, f"--steps={steps}"]) for steps in (_FEWER, _MORE))
    print(f"{(more - fewer) / (_MORE - _FEWER) / count:,.0f} bytes a step from each process")
