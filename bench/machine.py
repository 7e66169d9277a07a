"""An asv plugin: a bare `asv run` needs no terminal, and results never carry a host's name."""

import re
from pathlib import Path


def setup() -> None:
    from asv.machine import Machine, MachineCollection

    if not Path(MachineCollection.get_machine_file_path()).exists():
        machine = Machine.get_defaults()
        machine["machine"] = slug(f"{machine['cpu'] or machine['arch']} {machine['num_cpu']} cores")
        MachineCollection.save(Machine.get_unique_machine_name(), machine)


def slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-")
