"""`fit` and `prepare`: a method, run on a Dataset."""

import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.messages import DivergedError
from tsallis_sparse.data import scores
from tsallis_sparse.data.dataset import Dataset, as_observed, detached, has_validation
from tsallis_sparse.data.features import standardized
from tsallis_sparse.data.readers.trusting import trusting
from tsallis_sparse.data.splits import warn_of_split
from tsallis_sparse.data.verified import Verified
from tsallis_sparse.engine.backends.interface import Backend
from tsallis_sparse.engine.build import BuiltStep, Setup, Stage, build_step
from tsallis_sparse.engine.checkpoint import Checkpoint
from tsallis_sparse.engine.loop import Progress
from tsallis_sparse.engine.predictors import Answers, Fit, Known, Standardized
from tsallis_sparse.engine.step import Operands, State, StepInfo
from tsallis_sparse.engine.trainer import Trainer
from tsallis_sparse.methods import MethodLike
from tsallis_sparse.resolving import resolve, takes_settings
from tsallis_sparse.saved.model import Model, model_of
from tsallis_sparse.settings import FIT_NAMES, Settings, refuse_others


@dataclass(frozen=True, eq=False)
class Result:
    """What `fit` returns. The histories run through all of a method's stages.

    Attributes:
        test_accuracy: Against clean labels where there are any. NaN without test nodes.
        predictions, probabilities: [nodes] classes, and [nodes, K].
        loss_history, q_history: [steps], each from before that step's update.
        best_step: The step that validation chose, counted from 1.
        backend, device, preset: Those that ran.
        run_seconds: The whole fit, with every stage, its compilation and its predictions.
        step_seconds, compile_seconds: A step's mean without compilation, and all compilation.
        step_bytes: The step's operands and temporaries, on each device. Like the back end and the
            step's and compilation's seconds, it is None where the method trained no GCN.
        val_accuracy: Against the validation labels as given, so fit to tune on.
        details: The method's own, such as what it chose.
        model: To save, and to predict on new nodes.
        kept_q: The q of the step whose weights answer: the best one, or else the last.

    >>> ts.fit(ts.sbm(100), steps=5).probabilities.shape
    (100, 4)
    """

    test_accuracy: float
    predictions: Int[np.ndarray, " nodes"] = field(repr=False)
    probabilities: Float[np.ndarray, "nodes classes"] = field(repr=False)
    loss_history: Float[np.ndarray, " steps"] = field(repr=False)
    q_history: Float[np.ndarray, " steps"] = field(repr=False)
    best_step: int | None
    backend: str | None
    device: str
    run_seconds: float
    step_seconds: float | None
    compile_seconds: float | None
    step_bytes: int | None
    val_accuracy: float
    preset: str
    details: Mapping[str, Any]
    model: Model = field(repr=False)
    kept_q: float | None

    @property
    def estimated_noise(self) -> float | None:
        """The share of training labels thought wrong, from a method that has an estimate."""
        return self.details.get("estimated_noise")


class Training(NamedTuple):
    """What `prepare` returns: the step that `fit` runs, for a loop of your own.

    Attributes:
        state: The weights, as `state.params`, and the optimizer's state.
        operands: The graph, the features and the labels, on the device.
        step: Jitted. From those two to the next state and an info, with `loss` and `q`.
        backend: The one that the step uses.

    >>> state, operands, step, backend = ts.prepare(ts.sbm(100), "fixed-q", q=0.5)
    >>> state, info = step(state, operands)
    >>> float(info.q)
    0.5
    """

    state: State
    operands: Operands
    step: Callable[[State, Operands], tuple[State, StepInfo]]
    backend: str


@takes_settings(FIT_NAMES)
def fit(
    data: Dataset,
    method: MethodLike | None = None,
    *,
    progress: Progress | None = None,
    verified: Verified | None = None,
    **settings: object,
) -> Result:
    """Train on the training labels, and predict every node.

    Args:
        data: From `sbm`, `load` or `Dataset`.
        method: A name, or your own function of a `Trainer` and the data; see
            docs/reference/python.md.
        progress: Called now and then with the steps done and their total.
        verified: Checked labels, as for `audit`. Their nodes all train, and are never tested.

    Returns:
        The [nodes] predictions, their accuracy, the histories and the model.

    Raises:
        ValueError: For a bad setting, or a run that cannot fit in memory.
        DivergedError: When the loss turns NaN or infinite.

    >>> ts.fit(ts.corrupt(ts.sbm(600), 0.2), "fixed-q", q=0.3).test_accuracy > 0.8
    True
    """
    refuse_others(settings, FIT_NAMES, "fit")
    data = data if verified is None else trusting(data, verified)
    return fit_with(data, resolve(settings | {"method": method}, data.preset), progress)


@takes_settings(FIT_NAMES)
def prepare(data: Dataset, method: MethodLike | None = None, **settings: object) -> Training:
    """Set up the step that `fit` runs, and return it with its first state and its operands.

    Args:
        data, method: As for `fit`. Of a method with several stages, it sets up the first.
            A method of your own is run once, to find that stage.

    >>> ts.prepare(ts.sbm(100), hidden=8).state.params.w1.shape  # [features, hidden]
    (4, 8)
    """
    refuse_others(settings, FIT_NAMES, "prepare")
    chosen = resolve(settings | {"method": method}, data.preset)
    built = prepare_with(data, chosen)
    return Training(built.state, built.operands, built.step.jitted(), chosen.backend)


def fit_with(
    data: Dataset,
    settings: Settings,
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
) -> Result:
    start = time.perf_counter()
    observed, units = _observed(data, settings)
    trainer, name = Trainer(Setup(observed, settings), progress, checkpoint), settings.method.name
    answer = _checked_answer(_run_method(trainer, observed), name, data)
    if not settings.method.is_built_in:  # It may write to the array again, in its next run.
        answer = answer._replace(probabilities=answer.probabilities.copy())
    answer = _with_verified_answers(answer, data)
    predictor = answer.predictor if answer.portable else None
    predictor = predictor or Answers(answer.probabilities.copy())
    predictor = predictor if units is None else Standardized(*units, predictor)
    predictions, log = answer.probabilities.argmax(axis=1), trainer.log
    scores.warn_of_collapse(data, predictions, name)
    history = log.history or [StepInfo(loss=np.empty(0), q=np.empty(0))]
    return Result(
        test_accuracy=scores.test_accuracy(data, predictions),
        predictions=predictions,
        probabilities=answer.probabilities,
        loss_history=np.concatenate([info.loss for info in history]),
        q_history=np.concatenate([info.q for info in history]),
        best_step=log.best_step,
        kept_q=log.kept_q,
        backend=settings.backend if log.steps else None,
        device=settings.device,
        step_seconds=log.step_seconds / log.steps if log.steps else None,
        compile_seconds=log.compile_seconds if log.steps else None,
        step_bytes=log.step_bytes if log.steps else None,
        val_accuracy=scores.accuracy(predictions, data.labels, data.val_mask, data.partition),
        preset=settings.preset,
        details=dict(answer.details),
        model=model_of(predictor, settings, data),
        run_seconds=time.perf_counter() - start,
    )


def prepare_with(data: Dataset, settings: Settings, backend: Backend | None = None) -> BuiltStep:
    """`build_step`, for the method's first stage."""
    observed, _ = _observed(data, settings)
    setup, declared = Setup(observed, settings), settings.method.first_stage
    stage = declared(Trainer(setup), observed) if declared else _StageRecorder(setup).first()
    return build_step(setup, stage, backend)


class _StageRecorder(Trainer):
    """Finds the first stage of a method that declares none, by running the method."""

    _first: Stage | None = None

    def run(self, stage: Stage) -> Fit:
        if self._first is None:  # The method may write to its arrays afterwards.
            self._first = deepcopy(stage._replace(settings={}))._replace(settings=stage.settings)
        return super().run(stage)

    def first(self) -> Stage:
        _run_method(self, self.setup.data)
        if self._first is None:
            raise ValueError(f"method {self.settings.method.name} trains no GCN, so it has no step")
        return self._first


def _run_method(trainer: Trainer, observed: Dataset) -> object:
    """A user's method gets labels and masks to write to. Ours need none, and save the memory."""
    method = trainer.settings.method
    return method.run(trainer, observed if method.is_built_in else detached(as_observed(observed)))


def _observed(
    data: Dataset, settings: Settings
) -> tuple[Dataset, tuple[np.ndarray, np.ndarray] | None]:
    """What the method is given, and the units of its features where they are standardized."""
    if settings.keep_best and not has_validation(data):
        raise ValueError("keep_best needs validation labels; make some with ts.hold_out")
    warn_of_split(data)
    scaled, units = standardized(data, settings.standardize)
    return as_observed(scaled), units


def _checked_answer(returned: object, name: str, data: Dataset) -> Fit:
    answer = returned if isinstance(returned, Fit) else Fit(np.asarray(returned))
    shape = data.num_nodes, data.num_classes
    if np.shape(answer.probabilities) != shape:
        raise ValueError(
            f"method {name} must return what trainer.train does, or probabilities of shape "
            f"{shape}, not {np.shape(answer.probabilities)}"
        )
    probabilities = np.asarray(answer.probabilities, np.float32)
    if not np.isfinite(probabilities.sum()):
        raise DivergedError(f"method {name} diverged: its probabilities are not finite")
    return answer._replace(probabilities=probabilities)


def _with_verified_answers(fit: Fit, data: Dataset) -> Fit:
    """Whatever the method, a verified node is answered with its verified class."""
    if data.checks is None:
        return fit
    nodes, probabilities = data.checks.nodes, fit.probabilities.copy()
    probabilities[nodes] = data.checks.classes[:, None] == np.arange(data.num_classes)
    predictor = fit.predictor and Known(nodes, probabilities[nodes], fit.predictor)
    return fit._replace(probabilities=probabilities, predictor=predictor)
