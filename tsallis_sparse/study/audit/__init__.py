"""How many of a graph's labels are wrong, and which."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.messages import some, warn
from tsallis_sparse.data.dataset import UNLABELLED, Dataset
from tsallis_sparse.study.audit.held_out import COARSE, held_out_scores
from tsallis_sparse.study.audit.noise_model import are_rare, fit_noise, plausible_shares

CAVEAT = (
    "a labeller's consistent mistakes can escape the estimate, since the models learn them too; "
    "check the first suspects by hand even where it is low"
)
_MOST_FITTED = 50_000  # Labels. So many settle a few dozen parameters.
_TIE_BREAK = 0.01
_FEWEST_A_CLASS = 5
_LOOSE = 0.04  # How far an estimate that fits as well may lie, without a warning.
_UNEXPLAINED = 0.15  # The share of labels that may be disputed yet not thought flipped, likewise.
_UNRECOGNIZED = 0.25  # The same within a rare class, where a few labels make a large share.
_NEVER_FOUND = 0.9  # Of a rare class's labels. They then look randomly flipped, right or not.
_NEAR_CHANCE = 0.8  # Of the share that guessing would dispute, likewise.


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` finds.

    Attributes:
        estimated_noise: The share of labels thought flipped; consistent mistakes are not in it.
        disputed_share: Of labels that are not the held-out models' likeliest class.
        suspects: The labelled nodes, the most suspect first.
        suspicion: [nodes]: the probability that its label is wrong, or NaN without a label.
        alternatives: [nodes]: the likeliest class other than its label.
        probabilities, held_out: [nodes, K]: with its own label weighed in, and without it.
        confusion: [K, K]: expected counts, class (row) by label.

    >>> ts.audit(ts.sbm(600)).confusion.shape
    (4, 4)
    """

    estimated_noise: float
    disputed_share: float
    suspects: Int[np.ndarray, " labelled"] = field(repr=False)
    suspicion: Float[np.ndarray, " nodes"] = field(repr=False)
    alternatives: Int[np.ndarray, " nodes"] = field(repr=False)
    probabilities: Float[np.ndarray, "nodes classes"] = field(repr=False)
    held_out: Float[np.ndarray, "nodes classes"] = field(repr=False)
    confusion: Float[np.ndarray, "classes classes"] = field(repr=False)

    @property
    def predictions(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)


def audit(data: Dataset, *, progress: Callable[[int, int], None] | None = None) -> Audit:
    """Estimate how many labels are wrong, and rank them all, by models that never saw them.

    Args:
        data: Every label of `data.labels` is checked, whatever the split, and no clean one is read.
        progress: Called now and then with the models done and their total.

    Returns:
        The estimate, which a labeller's consistent mistakes can escape, and each node's suspicion.

    >>> data = ts.corrupt(ts.sbm(600), 0.4)
    >>> first = ts.audit(data).suspects[0]
    >>> bool(data.labels[first] != data.clean_labels[first])
    True
    """
    nodes = np.flatnonzero(data.labels != UNLABELLED)
    labels, classes = data.labels[nodes], data.num_classes
    if len(np.unique(labels)) < 2:
        raise ValueError("an audit needs labels of at least two classes")
    names, scores = held_out_scores(data, progress)
    fitted = np.random.RandomState(0).permutation(nodes)[:_MOST_FITTED]
    sample = np.array(scores[:, fitted], float, order="C")
    noise = fit_noise(sample, data.labels[fitted])

    held_out = noise.classes(scores).astype(np.float32)
    posterior = noise.posterior(scores, data.labels)[nodes]
    probabilities, confusion = held_out.copy(), np.zeros((classes, classes))
    probabilities[nodes] = posterior
    np.add.at(confusion.T, labels, posterior)
    flipped = 1 - posterior[np.arange(len(nodes)), labels]
    # Among labels that look right, those that the graph's broad shape opposes come first.
    opposed = _opposition(scores[names.index(COARSE), nodes], labels)
    suspicion = np.full(data.num_nodes, np.nan)
    suspicion[nodes] = flipped + (1 - flipped) * _TIE_BREAK * opposed
    is_given = data.labels[:, None] == np.arange(classes)
    result = Audit(
        estimated_noise=float(flipped.mean()),
        disputed_share=float(np.mean(held_out[nodes].argmax(axis=1) != labels)),
        suspects=nodes[np.argsort(-suspicion[nodes], kind="stable")],
        suspicion=suspicion,
        alternatives=np.where(is_given, -1, probabilities).argmax(axis=1),
        probabilities=probabilities,
        held_out=held_out,
        confusion=confusion,
    )
    sizes = np.bincount(labels, minlength=classes)
    _warn_of_doubts(result, sizes, plausible_shares(noise, sample, data.labels[fitted]))
    _warn_of_rare_classes(result, data, are_rare(sizes) & (sizes >= _FEWEST_A_CLASS))
    return result


def _opposition(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From 0 to 1, by how far another class's score leads the label's."""
    scores = scores - scores.mean(axis=0)  # Or a common class would lead by its size alone.
    is_given = labels[:, None] == np.arange(scores.shape[1])
    lead = np.where(is_given, -np.inf, scores).max(axis=1) - scores[is_given]
    return (1 + lead / (1 + abs(lead))) / 2


def _warn_of_doubts(result: Audit, sizes: np.ndarray, plausible: list[float]) -> None:
    estimate, disputed = result.estimated_noise, result.disputed_share
    if small := np.count_nonzero((sizes > 0) & (sizes < _FEWEST_A_CLASS)):
        warn(
            f"{small:,} of the classes have fewer than {_FEWEST_A_CLASS} labels, too few to learn "
            "from, so their labels may look wrong when they are right"
        )
    if far := [f"{share:.0%}" for share in plausible if abs(share - estimate) > _LOOSE]:
        warn(f"the estimate of {estimate:.0%} is loose: {' or '.join(far)} fits the labels as well")
    if disputed > _NEAR_CHANCE * (1 - np.sum((sizes / sizes.sum()) ** 2)):
        warn(
            f"the held-out models dispute {disputed:.0%} of the labels, nearly as guessing would, "
            "so the estimate and the ranking may be poor"
        )
    elif disputed - estimate > _UNEXPLAINED:
        warn(
            f"the held-out models dispute {disputed:.0%} of the labels, but only {estimate:.0%} "
            "look randomly flipped; the others are hard to classify, or consistently mislabelled"
        )


def _warn_of_rare_classes(result: Audit, data: Dataset, rare: np.ndarray) -> None:
    """All of such a class's labels are too few to move the shares of the whole graph."""
    guesses, unclear = result.held_out.argmax(axis=1), []
    for each in np.flatnonzero(rare).tolist():
        own = data.labels == each
        disputed = np.mean(guesses[own] != each)
        if disputed - np.mean(result.suspicion[own]) > _UNRECOGNIZED or disputed > _NEVER_FOUND:
            unclear.append(data.class_names[each])
    if unclear:
        warn(
            f"among the rare classes, the held-out models often fail to recognize {some(unclear)}, "
            "so they can blame its right labels, and miss wrong ones; "
            "check the first suspects by hand"
        )
