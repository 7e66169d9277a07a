"""An asv plugin: GPU results are filed under the card and its driver. Measuring needs a card."""

import sys

from .machine import slug


def setup() -> None:
    from asv.machine import Machine

    # Only here, because asv also imports this file beside commits that lack it.
    from tsallis_sparse.engine.cards import find_card

    def load(**_: object) -> Machine:
        """The commands that measure call this, and those that only read results do not."""
        try:
            card = find_card()
        except OSError as error:
            sys.exit(f"error: this needs an NVIDIA GPU: {error}")
        # Not saved in asv's machine file, where a second entry would confuse a CPU run.
        machine = Machine()
        name = slug(f"{card.name} driver {card.driver}")
        found = {"machine": name, "gpu": card.name, "driver": card.driver}
        vars(machine).update(Machine.get_defaults() | found)
        return machine

    Machine.load = load
