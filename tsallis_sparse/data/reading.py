"""How a graph's tables were read, so that a saved model can read new ones alike.

The names of these classes' fields are part of the format of `model.npz`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """Where a column stood. It is found again by its name, or without one by its position."""

    name: str | None  # None in a table without a header.
    position: int = 0
    table_width: int = 0  # A position says nothing about a table of another width.


@dataclass(frozen=True)
class Encoding:
    """How one column of a node table becomes features."""

    place: Place
    fill: float | None = None  # For a gap among numbers.
    categories: tuple[str, ...] | None = None  # For text: each gets a one-hot feature.

    @property
    def feature_names(self) -> list[str]:
        if self.categories is None:
            return [f"{self.place.name}"]
        return [f"{self.place.name}={category}" for category in self.categories]


@dataclass(frozen=True)
class Reading:
    """Empty for a graph that did not come from tables."""

    endpoints: tuple[Place, ...] = ()
    weight: Place | None = None
    absent_nodes: str | None = None
    ids: Place | None = None
    encodings: tuple[Encoding, ...] = ()
