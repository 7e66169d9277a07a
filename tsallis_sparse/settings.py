"""Every setting of a run, declared once.

The arguments of `fit`, `prepare` and `sweep`, the flags, the record, its key and the report's
grouping are all read from `Settings`. So is `--help`, so JAX and SciPy are imported late.
"""

import inspect
import pkgutil
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from tsallis_sparse._util.checks import Check, check_name, count, flag, function, one_of, real
from tsallis_sparse._util.constants import DEVICE_NAMES, LOWEST_Q, MAX_SHARDS, NOISE_KINDS
from tsallis_sparse.engine import backends
from tsallis_sparse.methods import METHODS, Method, find_method

if TYPE_CHECKING:
    from tsallis_sparse.engine.own_loss import NodeLoss

Matrix = tuple[tuple[float, ...], ...]
Function = TypeVar("Function", bound=Callable[..., object])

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


def _backend(_: str, name: str) -> str:
    check_name("back end", name, backends.CHOICES)
    return name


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
    method: Method = setting("learned-q", Role.METHOD, str, lambda _, given: find_method(given),
        ", ".join(METHODS))
    q: float | None = setting(None, Role.METHOD, float, real(LOWEST_Q, 2),
        "the constant q, from -5 to 2, or where a q that moves starts (default: the method's)")
    balanced: bool = setting(False, Role.METHOD, bool, flag,
        "whether the Tsallis loss gives each class the weight that cross-entropy does, so that a "
        "low q starves none; it then needs no warm-up")
    warmup: float = setting(None, Role.METHOD, float, real(0, 1),
        "share of the steps over which q goes from 1 to its value, slowly at first", before=0.0)
    loss: "NodeLoss | None" = setting(None, Role.METHOD, None, function,
        "your own, in place of the Tsallis loss; see docs/loss.md")
    keep_best: bool | None = setting(None, Role.METHOD, bool, flag,
        "whether to predict from the step with the best validation accuracy (default: where there "
        "are validation labels, except with kipf)")
    preset: str = setting(None, Role.FIT, str, one_of(PRESETS),
        f"{', '.join(PRESETS)} (default: noisygl for a graph from a file, otherwise sbm)")
    steps: int = setting(None, Role.FIT, int, count(1, 2**31 - 1), "training steps")
    standardize: bool | Literal["auto"] = setting("auto", Role.FIT, bool, _flag_or_auto,
        "whether to bring each feature to mean 0 and variance 1, or if sparse into [-1, 1] "
        "(default: your measured columns, but no 0/1 column, bag of words or generated feature)",
        before=False)
    layers: int = setting(None, Role.STEP, int, count(1, 64), "graph convolutions")
    hidden: int = setting(None, Role.STEP, int, count(1), "hidden width")
    learning_rate: float = setting(None, Role.STEP, float, real(above=0), "Adam's step size")
    weight_decay: float = setting(None, Role.FIT, float, real(0),
        "coupled L2, on all weights, or with kipf on the first layer's")
    dropout: float = setting(None, Role.STEP, float, real(0, below=1),
        "share of hidden units dropped, and with kipf of features too")
    backend: str = setting("auto", Role.REPEAT, str, _backend,
        ", ".join(backends.CHOICES))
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


def resolve(given: Mapping[str, object], usual_preset: str = "sbm") -> Settings:
    """Checked, and with every default filled in, so that equal runs have equal settings."""
    from tsallis_sparse.engine.devices import find_devices

    values = _checked(given)
    preset = values.setdefault("preset", usual_preset)
    settings = Settings(**PRESETS[preset] | values)
    method = find_method(settings.method)
    q = method.starting_q(settings.q)
    if settings.loss is not None and method.own_loss:
        raise ValueError(f"method {method.name} has a loss of its own, and takes no other")
    if settings.balanced and (settings.loss is not None or not method.takes_balanced):
        raise ValueError("only the Tsallis loss can be balanced, and this run has another")
    if settings.split is not None and settings.train_count is not None:
        raise ValueError("give either a split or a number of training labels, not both")
    is_constant = q == 1 and not (method.learns_q or method.adapts_q)  # Cross-entropy throughout.
    is_always_1 = is_constant and not method.takes_q
    balanced = method.adapts_q or (settings.balanced and not is_always_1)
    warmup = values.get("warmup", 0.0) if balanced else settings.warmup
    device = find_devices(settings.device, settings.shards)[0].platform
    return replace(
        settings,
        method=method,
        q=q,
        steps=values.get("steps") or method.own_steps(preset) or settings.steps,
        balanced=balanced,
        warmup=0.0 if is_constant or method.adapts_q else warmup,
        device=device,
        backend=backends.choose_backend(settings.backend, device).name,
    )


def usual_value(name: str, preset: str) -> object:
    return PRESETS.get(preset, {}).get(name, DEFAULTS[name])


def value_before(name: str, preset: str) -> object:
    """What a record that lacks the setting stands for."""
    before = DECLARED[name].before
    return usual_value(name, preset) if before is None else before


def help_text(name: str) -> str:
    text = DECLARED[name].help
    return f"{text} (default: the preset's)" if name in _SBM else text


def takes_settings(names: Collection[str]) -> Callable[[Function], Function]:
    """Spells out a function's `**settings` in its signature and its docstring."""

    def document(target: Function) -> Function:
        signature, keyword = inspect.signature(target), inspect.Parameter.KEYWORD_ONLY
        *own, _ = signature.parameters.values()
        added = [name for name in names if name not in signature.parameters]
        parameters = own + [inspect.Parameter(n, keyword, default=DEFAULTS[n]) for n in added]
        vars(target)["__signature__"] = signature.replace(parameters=parameters)
        lines = "\n".join(f"{name}: {help_text(name)}" for name in names)
        target.__doc__ = f"{inspect.getdoc(target)}\n\nSettings:\n{textwrap.indent(lines, '    ')}"
        return target

    return document


def refuse_others(given: Collection[str], names: Collection[str], caller: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise TypeError(f"{caller} has no setting {unknown[0]!r}; it has {', '.join(names)}")


def _checked(values: Mapping[str, object]) -> dict[str, Any]:
    refuse_others(values, DECLARED, "a run")
    return {n: DECLARED[n].check(n, value) for n, value in values.items() if value is not None}
