"""The model and optimizer settings that go by a name."""

from dataclasses import dataclass

DROPOUT_RATE = 0.5  # One random bit decides each unit.


@dataclass(frozen=True)
class Preset:
    hidden: int
    steps: int
    learning_rate: float = 0.01
    glorot: bool = False  # Else He-normal weights.
    bias: bool = False
    normalize_features: bool = False
    input_dropout: bool = False
    hidden_dropout: bool = False
    first_decay: float = 0.0  # Coupled L2, on each layer's weights and bias.
    second_decay: float = 0.0
    keep_best: bool = True  # Where there are validation labels.


PRESETS = {
    "sbm": Preset(hidden=32, steps=400),
    "noisygl": Preset(
        hidden=64,
        steps=200,
        glorot=True,
        bias=True,
        hidden_dropout=True,
        first_decay=5e-4,
        second_decay=5e-4,
    ),
    "kipf": Preset(
        hidden=16,
        steps=200,
        glorot=True,
        normalize_features=True,
        input_dropout=True,
        hidden_dropout=True,
        first_decay=5e-4,
        keep_best=False,
    ),
}
