"""An asv plugin: GPU results are filed under the card and its driver. No GPU is an error."""

import subprocess
import sys

from .machine import slug


def setup() -> None:
    from asv.machine import Machine

    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        card, driver = subprocess.check_output(query, text=True).splitlines()[0].split(", ")
    except (OSError, subprocess.CalledProcessError, IndexError):
        sys.exit("error: this asv config needs an NVIDIA GPU, and nvidia-smi finds none")
    # Not saved in asv's machine file, where a second entry would confuse a CPU run.
    machine = Machine()
    vars(machine).update(
        Machine.get_defaults(), machine=slug(f"{card} driver {driver}"), gpu=card, driver=driver
    )
    Machine.load = lambda *_, **__: machine
