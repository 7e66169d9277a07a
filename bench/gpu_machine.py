"""An asv plugin: GPU results are filed under the card and its driver. No GPU is an error."""

import subprocess
import sys

from .machine import slug


def find_card() -> list[str]:
    """Its name, and its driver's version."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    except (OSError, subprocess.CalledProcessError, IndexError) as error:
        raise OSError("this needs an NVIDIA GPU, and nvidia-smi finds none") from error


def setup() -> None:
    from asv.machine import Machine

    try:
        card, driver = find_card()
    except OSError as error:
        sys.exit(f"error: {error}")
    # Not saved in asv's machine file, where a second entry would confuse a CPU run.
    machine = Machine()
    vars(machine).update(
        Machine.get_defaults(), machine=slug(f"{card} driver {driver}"), gpu=card, driver=driver
    )
    Machine.load = lambda *_, **__: machine
