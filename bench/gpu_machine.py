"""An asv plugin: GPU results are filed under the card and its driver. No GPU is an error."""

import sys

from .machine import slug


def setup() -> None:
    from asv.machine import Machine

    # Only here, because asv also imports this file beside commits that lack it.
    from tsallis_sparse.engine.cards import find_card

    try:
        card = find_card()
    except OSError as error:
        sys.exit(f"error: this needs an NVIDIA GPU: {error}")
    # Not saved in asv's machine file, where a second entry would confuse a CPU run.
    machine = Machine()
    name = slug(f"{card.name} driver {card.driver}")
    vars(machine).update(Machine.get_defaults(), machine=name, gpu=card.name, driver=card.driver)
    Machine.load = lambda *_, **__: machine
