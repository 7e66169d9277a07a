"""Every setting of a run, declared once.

The arguments of `fit`, `prepare` and `sweep`, the flags, the record, its key and the report's
grouping are all read from `Settings`. So is `--help`, so JAX and SciPy are imported late.
"""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from tsallis_sparse._util.checks import Check, count, flag, function, one_of, real
from tsallis_sparse._util.constants import (
    ARCHITECTURES,
    DEVICE_NAMES,
    LOWEST_LEARNED_Q,
    LOWEST_Q,
    MAX_SHARDS,
    NOISE_KINDS,
)

Matrix = tuple[tuple[float, ...], ...]
# While an architecture builds its graph, the back end "auto" stands for the run's.
RUN_BACKEND: ContextVar[str | None] = ContextVar("RUN_BACKEND", default=None)

# A preset gives the settings left at None their values, and sets the traits below them.
_SBM = {
    "steps": 400,
    "layers": 2,
    "hidden": 32,
    "learning_rate": 0.01,
    "weight_decay": 0.0,
    "dropout": 0.0,
    "warmup": 0.0,
}
_REGULARIZED = _SBM | {
    "steps": 200,
    "weight_decay": 5e-4,
    "dropout": 0.5,
    "warmup": 1.0,
    "glorot": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "sbm": _SBM,
    "noisygl": _REGULARIZED | {"hidden": 64, "bias": True},
    "kipf": _REGULARIZED
    | {
        "hidden": 16,
        "normalize_features": True,
        "input_dropout": True,
        "decay_first_only": True,
        "validates": False,
    },
}


@dataclass(frozen=True)
class Method:
    """`run(trainer, data)` returns a `Fit`, or [nodes, K] probabilities."""

    run: Callable[..., object]
    name: str
    # From the same arguments, the `Stage` that it trains first. Without it, `prepare` must run it.
    first_stage: Callable[..., Any] | None = None
    q: float | None = None  # The default.
    takes_q: bool = True
    learns_q: bool = False  # By the training loss.
    adapts_q: bool = False  # By held-out labels.
    keep_margin: float = 0.0  # The default.
    own_loss: bool = False  # Then a user's loss has no place in it.
    stages: int = 1  # Calls of `trainer.train`, for the progress bar.
    every_node: bool = False  # Whether a stage trains on all nodes, for the memory check.
    whole_graph: bool = False  # Whether it reads edges other than through `trainer.graph`.
    gcn_only: bool = False  # Whether it takes no other architecture.
    noisygl_steps: int | None = None  # Under that preset, where NoisyGL gives it more than a GCN.
    revision: int = 0  # Raised when its results change on purpose, which sets old records apart.
    is_built_in: bool = False

    def own_steps(self, preset: str) -> int | None:
        return self.noisygl_steps if preset == "noisygl" else None

    def starting_q(self, q: float | None) -> float | None:
        if q is None or q == self.q:
            return self.q
        if not self.takes_q:
            own = "no q" if self.q is None else f"q = {self.q:g}"
            raise ValueError(f"method {self.name} has {own}; use fixed-q for q = {q}")
        if self.adapts_q and q > 1:
            raise ValueError(f"the q of {self.name} must start at 1 or below, not at {q}")
        if self.learns_q and not LOWEST_LEARNED_Q < q < LOWEST_LEARNED_Q + 1:
            raise ValueError(f"a learned q must start strictly between 0.3 and 1.3, not at {q}")
        return q

    @property
    def takes_balanced(self) -> bool:
        return self.adapts_q or not self.own_loss

    @property
    def is_plain(self) -> bool:
        """Whether it is one GCN on the graph as it is, with the Tsallis loss."""
        return self.stages == 1 and not (self.own_loss or self.whole_graph)


@dataclass(frozen=True)
class Architecture:
    """The three functions of `gcn.py`. A changed one is unequal, and so runs no old program."""

    name: str
    digest: str | None  # Of a user's code.
    graph: Callable[..., Any] = field(compare=False)
    init: Callable[..., Any] = field(compare=False)
    logits: Callable[..., Any] = field(compare=False)
    file: str | None = field(default=None, compare=False)  # For another process to load.

    def __str__(self) -> str:
        return self.name


class Role(Enum):
    TASK = auto()  # Makes the split and the noise. `fit` is given those in its Dataset.
    METHOD = auto()  # Tells a report's lines apart, where TASK, FIT and STEP tell its panels apart.
    FIT = auto()
    STEP = auto()  # Compiled into the step.
    REPEAT = auto()  # Runs that differ only in these are repeats of one experiment.


class Declaration(NamedTuple):
    role: Role
    kind: type | None  # Of the flag's value. None has no flag.
    check: Check  # Raises ValueError, or returns the value in its usual type.
    help: str
    # What runs had before the setting existed, where that is not its default. A key leaves that
    # value out, and a record without the field stands for it.
    before: object = None


def setting(
    default: object, role: Role, kind: type | None, check: Check, help: str, before: object = None
) -> Any:
    declared = Declaration(role, kind, check, help, before)
    return field(default=default, metadata={"declared": declared})


def _late(check: str) -> Check:
    return lambda name, value: pkgutil.resolve_name(f"tsallis_sparse.{check}")(name, value)


def _flag_or_auto(name: str, value: object) -> object:
    return value if value == "auto" else flag(name, value)


def _resolved_later(_: str, value: object) -> object:
    """What these name is above this file, so `resolve` finds and checks it."""
    return value


# fmt: off
# ruff: noqa: RUF009
@dataclass(frozen=True)
class Settings:
    seed: int = setting(0, Role.REPEAT, int, count(0),
        "for the weights and dropout, and for a graph, split or noise that the run draws")
    split: str | None = setting(None, Role.TASK, str, _late("data.splits:checked_rule"),
        "TRAIN/VAL[/TEST], drawn for each seed, such as 1%/15% or 20-per-class/500/1000")
    train_count: int | None = setting(None, Role.TASK, int, count(1, what="training nodes"),
        "number of training labels (default: 25% of an SBM, or a file's split)")
    val_share: float = setting(0.0, Role.TASK, float, real(0, below=1, what="the validation share"),
        "share of training labels held out to choose the best step")
    eta: float = setting(0.0, Role.TASK, float, real(0, 1),
        "probability that a training or validation label is corrupted")
    noise: str | Matrix = setting("resample", Role.TASK, str, _late("data.noise:checked_noise"),
        f"{', '.join(NOISE_KINDS)}, or a transition matrix (for the flag, a CSV file)")
    method: Method = setting(None, Role.METHOD, str, _resolved_later,
        "{methods} (default: adaptive-q, or learned-q with a loss, a warm-up or a q above 1)")
    q: float | None = setting(None, Role.METHOD, float, real(LOWEST_Q, 2),
        "the constant q, from -5 to 2, or where a q that moves starts (default: the method's)")
    balanced: bool = setting(False, Role.METHOD, bool, flag,
        "whether the Tsallis loss gives each class the weight that cross-entropy does, so that a "
        "low q starves none; it then needs no warm-up")
    warmup: float = setting(None, Role.METHOD, float, real(0, 1),
        "share of the steps over which q goes from 1 to its value, slowly at first", before=0.0)
    loss: Callable[..., Any] | None = setting(None, Role.METHOD, None, function,
        "your own, in place of the Tsallis loss; see docs/loss.md")
    keep_best: bool | None = setting(None, Role.METHOD, bool, flag,
        "whether to predict from the step with the best validation accuracy (default: where there "
        "are validation labels, except with kipf)")
    keep_margin: float | None = setting(None, Role.METHOD, float, real(0),
        "the paired standard errors by which that step must beat the last one, which is kept "
        "otherwise (default: 1.25 for adaptive-q, and for the others 0, which always keeps it)")
    preset: str = setting(None, Role.FIT, str, one_of(PRESETS),
        f"{', '.join(PRESETS)} (default: noisygl for a graph from a file, otherwise sbm)")
    steps: int = setting(None, Role.FIT, int, count(1, 2**31 - 1), "training steps")
    standardize: bool | Literal["auto"] = setting("auto", Role.FIT, bool, _flag_or_auto,
        "whether to bring each feature to mean 0 and variance 1, or if sparse into [-1, 1] "
        "(default: your measured columns, but no 0/1 column, bag of words or generated feature)",
        before=False)
    architecture: Architecture = setting("gcn", Role.STEP, str, _resolved_later,
        f"{', '.join(ARCHITECTURES)}, or your own, as FILE.py; see docs/architectures.md")
    layers: int = setting(None, Role.STEP, int, count(1, 64), "layers of the architecture")
    hidden: int = setting(None, Role.STEP, int, count(1), "hidden width")
    learning_rate: float = setting(None, Role.STEP, float, real(above=0), "Adam's step size")
    weight_decay: float = setting(None, Role.FIT, float, real(0),
        "coupled L2, on all weights, or with kipf on the first layer's")
    dropout: float = setting(None, Role.STEP, float, real(0, below=1),
        "share of hidden units dropped, and with kipf of features too")
    backend: str = setting("auto", Role.REPEAT, str, _resolved_later, "{backends}")
    device: str = setting(None, Role.REPEAT, str, one_of(DEVICE_NAMES),
        "cpu or gpu (default: a GPU where JAX has one)")
    shards: int = setting(1, Role.REPEAT, int, count(1, MAX_SHARDS),
        "devices to split the rows over")
    # fmt: on

    # Traits, which only a preset sets.
    glorot: bool = False  # Else He-normal weights.
    bias: bool = False
    normalize_features: bool = False
    input_dropout: bool = False
    decay_first_only: bool = False
    validates: bool = True  # The default of `keep_best`.

    @property
    def is_fused(self) -> bool:
        """Whether it is the GCN, whose step reads only the rows that the loss needs."""
        return str(self.architecture) == "gcn"

    def widths(self, features: int, classes: int) -> list[int]:
        return [features, *[self.hidden] * (self.layers - 1), classes]

    def changed(self, **values: object) -> "Settings":
        """With these values, checked. None changes nothing."""
        return replace(self, **_checked(values))

    def for_step(self) -> "Settings":
        """Only what a step is compiled for, so that runs which differ in the rest share it."""
        unused: dict[str, Any] = {n: None for n, d in DECLARED.items() if d.role is not Role.STEP}
        return replace(self, **unused)


DECLARED: dict[str, Declaration] = {
    each.name: each.metadata["declared"] for each in fields(Settings) if each.metadata
}
DEFAULTS = {name: getattr(Settings, name) for name in DECLARED}
FIT_NAMES = [name for name, declared in DECLARED.items() if declared.role is not Role.TASK]
TUNABLE = ["q", "balanced", "warmup", "steps", "standardize", "weight_decay"]
TUNABLE += [name for name, declared in DECLARED.items() if declared.role is Role.STEP]
TUNABLE.remove("architecture")  # A gain is over the same architecture.


def usual_value(name: str, preset: str) -> object:
    return PRESETS.get(preset, {}).get(name, DEFAULTS[name])


def value_before(name: str, preset: str) -> object:
    """What a record that lacks the setting stands for."""
    before = DECLARED[name].before
    return usual_value(name, preset) if before is None else before


def refuse_others(given: Collection[str], names: Collection[str], caller: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise TypeError(f"{caller} has no setting {unknown[0]!r}; it has {', '.join(names)}")


def checked(given: Mapping[str, object]) -> dict[str, Any]:
    """A run's values. Where they name no method, it is one that takes them all."""
    values = _checked(given)
    can_adapt = "loss" not in values and not values.get("warmup") and values.get("q", 1) <= 1
    return {"method": "adaptive-q" if can_adapt else "learned-q"} | values


def _checked(values: Mapping[str, object]) -> dict[str, Any]:
    refuse_others(values, DECLARED, "a run")
    return {n: DECLARED[n].check(n, value) for n, value in values.items() if value is not None}
