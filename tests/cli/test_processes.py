"""Two real processes, on loopback."""

import json
import socket
import subprocess
import sys

import pytest

FLAGS = ["train", "--nodes", "70001", "--eta", "0.3", "--val-share", "0.1", "--json"]
LAUNCH = """
import sys
from tsallis_sparse import cli
cli.display._LOG_SECONDS = 0
sys.exit(cli.main())
"""


@pytest.fixture
def launch():
    processes = []

    def launch(*flags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        shared = [*FLAGS, *flags, "--device", "cpu", "--shards", "4", "--coordinator", address]
        for number in "01":
            arguments = [
                sys.executable,
                "-c",
                LAUNCH,
                *shared,
                "--processes",
                "2",
                "--process-id",
                number,
            ]
            processes.append(
                subprocess.Popen(
                    arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
                )
            )
        return processes

    yield launch
    for process in processes:
        process.kill()
        process.wait()


def test_they_match_one_device(launch, command):
    flags = ["--steps", "5", "--method", "refined"]
    first, second = (process.communicate(timeout=300) for process in launch(*flags))
    assert second[0] == ""
    split, whole = json.loads(first[0]), json.loads(command(*FLAGS, *flags)[1])
    assert split["edges"] == whole["edges"]
    assert split["final_loss"] == pytest.approx(whole["final_loss"], rel=1e-4)
    assert split["test_accuracy"] == pytest.approx(whole["test_accuracy"], abs=1e-3)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_dies_the_other_ends_with_an_error(launch, victim):
    processes = launch("--steps", "1000000", "--train-count", "100")
    assert any(line.startswith("step ") for line in processes[victim].stderr)
    processes[victim].kill()
    printed, _ = processes[1 - victim].communicate(timeout=180)
    assert processes[1 - victim].returncode != 0
    assert printed == ""
