"""How many of a graph's labels are wrong, and which.

1. Up to 14 held-out predictors score every node's classes. Ten are ridge regressions on low-rank,
   propagated features, or on the edges where there are no features, with each label left out
   exactly. Three count the labels one and two steps away. One learns in ten folds what a
   neighbour's label means, for graphs where unlike nodes link.
2. One likelihood fit finds a weight for each predictor, a bias for each class, and a transition
   matrix. A model is seldom wrong where it is confident, but random label noise is just as common
   there. So the disagreement among confident predictions estimates the noise rate. The noise is
   uniform unless the labels clearly favour some labels or some pairs of classes. A rare class, one
   under a third of the mean size, has rates of its own, because its labels weigh too little in the
   fit. These few parameters are the only ones that see every label, or 50,000 of them in a larger
   graph.
3. A label's suspicion is its posterior probability of being wrong. Up to 0.01 is added where the
   coarsest predictor opposes it, which orders the labels that look right. The estimate leaves that
   term out.
4. `--check` cuts that ranking into eight strata, the most suspect the smallest, and draws from each
   in turn. A label's chance is the number of rows of its stratum over `stratum_size`. The interval
   is Wilson's score interval for a stratified sample without replacement, which stays wide enough
   where a stratum shows no error.
5. `auto`'s linear models learn from the checks alone, and score them in five folds. The checks'
   likelihood then weighs that model, the held-out probabilities and what each given label implies.
   The answers change only if the checks favour that by a standard error. Where a part of the
   ranking has few checks, the labels alone speak for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from tsallis_sparse._util.arrays import Float, Int
from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.messages import some, warn
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import UNLABELLED, Dataset, trusted
from tsallis_sparse.data.normalized import Normalized
from tsallis_sparse.data.readers.trusting import checks_of
from tsallis_sparse.data.verified import Checks, File, Verified
from tsallis_sparse.methods.ensemble import trust
from tsallis_sparse.methods.ensemble.linear import as_targets
from tsallis_sparse.methods.ensemble.noise_model import are_rare
from tsallis_sparse.methods.ensemble.opinion import first_opinion, ranked
from tsallis_sparse.methods.ensemble.predictors import product_of
from tsallis_sparse.study.audit.interval import wrong_share
from tsallis_sparse.study.audit.sample import draw_checks, write_checks

CAVEAT = (
    "far more labels may be wrong, since the models learn a labeller's consistent mistakes too; "
    "to measure the share, check the sample that --check 200 --out DIR writes"
)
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
        estimated_noise: The share of wrong labels, if it has an interval. Otherwise only a lower
            bound: the share that looks randomly flipped, or that checks found wrong.
        noise_low, noise_high: Its 95% interval, or None without checks that the audit drew.
        disputed_share: Of labels that are not the held-out models' likeliest class.
        suspects: The labelled nodes, the most suspect first.
        suspicion: [nodes]: the probability that its label is wrong, or NaN without a label.
        alternatives: [nodes]: the likeliest class other than its label.
        probabilities, held_out: [nodes, K]: with its own label weighed in, and without it.
        confusion: [K, K]: expected counts, class (row) by label.
        verified: [nodes]: its verified class, or -1.
        to_check: The nodes that `check` asks for, in the order to check them in.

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
    verified: Int[np.ndarray, " nodes"] = field(repr=False)
    to_check: Int[np.ndarray, " asked"] = field(repr=False)
    noise_low: float | None = None
    noise_high: float | None = None
    _write_checks: Callable[[Path], None] | None = field(default=None, repr=False)

    @property
    def predictions(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    def write_checks(self, path: File) -> None:
        """Write the labels to check, after any earlier checks, as a table to fill in.

        Args:
            path: A CSV file. One that has been filled in is never replaced.

        >>> ts.audit(ts.sbm(600), check=50).write_checks("to_check.csv")
        >>> np.loadtxt("to_check.csv", str, delimiter=",")[0, :3].tolist()
        ['id', 'label', 'verified']
        """
        if self._write_checks is None:
            raise ValueError("this audit drew no labels to check; ask for some, as with check=200")
        self._write_checks(Path(path))


def audit(
    data: Dataset,
    *,
    check: int | None = None,
    verified: Verified | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Audit:
    """Estimate how many labels are wrong, and rank them all, by models that never saw them.

    Args:
        data: Every label of `data.labels` is judged, whatever the split, and no clean one is read.
        check: How many labels to draw for checking; see `Audit.write_checks`.
        verified: That file filled in, or a list of such files. A table of `id` and `label`, or a
            dict from id to class name, improves the ranking too, but gives no interval.
        seed: For the draw, and for the folds of the verified labels.
        progress: Called now and then with the models done and their total.

    Returns:
        The estimate, which is only a lower bound without drawn checks, and each node's suspicion.

    >>> data = ts.corrupt(ts.sbm(600), 0.4)
    >>> first = ts.audit(data).suspects[0]
    >>> bool(data.labels[first] != data.clean_labels[first])
    True
    >>> float(ts.audit(data, verified={first: data.labels[first]}).suspicion[first])
    0.0
    """
    random = random_stream(seed, Stream.CHECKS)
    if check is not None:
        check_count("the number of labels to check", check, 1)
    checks = None if verified is None else checks_of(data, verified).or_given(data.labels)
    labels = data.labels if checks is None else _labels_before(data, checks)
    sizes = np.bincount(labels[labels != UNLABELLED], minlength=data.num_classes)
    if np.count_nonzero(sizes) < 2:
        raise ValueError("an audit needs labels of at least two classes")
    first, suspicion, plausible = first_opinion(trusted(data, labels=labels), progress)
    if checks is None:
        result = _findings(data.labels, first.held_out, first.probabilities, suspicion)
        _warn_of_doubts(result, sizes, plausible())
        _warn_of_rare_classes(result, data, are_rare(sizes) & (sizes >= _FEWEST_A_CLASS))
    else:
        result = second_opinion(data, first, suspicion, checks, seed)
    if check is None:
        return result
    drawn = draw_checks(first, check, checks, random)
    write = partial(write_checks, data=data, checks=drawn)
    return replace(result, to_check=drawn.nodes[~drawn.filled], _write_checks=write)


def _labels_before(data: Dataset, checks: Checks) -> np.ndarray:
    """Since the checks, a label may have been removed, or corrected to its verified class."""
    now = data.labels[checks.nodes]
    changed = now != checks.given
    if len(foreign := checks.nodes[changed & (now != checks.classes) & (now != UNLABELLED)]):
        raise ValueError(
            f"the graph's labels of {some(data.node_ids[foreign].tolist())} are neither those that "
            "were checked nor the verified ones; audit the graph that the checks were drawn from, "
            "or put each corrected label under verified"
        )
    if changed.any():
        warn(
            f"{changed.sum():,} labels in the checks differ from the graph's, which have been "
            "corrected since, so the estimate is of the labels as they were"
        )
    return checks.labels_before(data.labels)


def second_opinion(
    data: Dataset, first: trust.Opinion, suspicion: np.ndarray, checks: Checks, seed: int
) -> Audit:
    """The first opinion and its suspicion, revised by the checks."""
    done, nodes = checks.rows(checks.filled), first.suspects
    probabilities, suspicion = first.probabilities.copy(), suspicion.copy()
    if len(done.nodes) >= trust.FEWEST_CHECKS:
        random = random_stream(seed, Stream.CHECKS, 1)
        taught = trust.learn_from_checks(Normalized(data.adjacency), data, done, random)
        weights = trust.weigh_models(taught, [first.held_out])
        probabilities = product_of(*weights, [taught.probabilities, first.held_out])
        beliefs, probabilities[nodes] = trust.weigh_labels(taught, first)
        suspicion[nodes] = 1 - beliefs[np.arange(len(nodes)), first.labels[nodes]]
    probabilities[done.nodes] = as_targets(done.classes, data.num_classes)
    suspicion[done.nodes] = done.classes != data.labels[done.nodes]
    suspicion[data.labels == UNLABELLED] = np.nan
    result = _findings(data.labels, first.held_out, probabilities, suspicion)
    result.verified[done.nodes] = done.classes
    if share := wrong_share(checks, first, data.node_ids):
        estimate, low, high = share
        return replace(result, estimated_noise=estimate, noise_low=low, noise_high=high)
    flipped = 1 - first.probabilities[nodes, first.labels[nodes]]
    found = np.sum((done.given != UNLABELLED) & (done.given != done.classes))
    return replace(result, estimated_noise=float(max(flipped.mean(), found / len(nodes))))


def _findings(
    labels: np.ndarray, held_out: np.ndarray, probabilities: np.ndarray, suspicion: np.ndarray
) -> Audit:
    nodes, classes = np.flatnonzero(labels != UNLABELLED), held_out.shape[1]
    confusion = np.zeros((classes, classes))
    np.add.at(confusion.T, labels[nodes], probabilities[nodes])
    is_given = labels[:, None] == np.arange(classes)
    return Audit(
        estimated_noise=float(np.mean(1 - probabilities[nodes, labels[nodes]])),
        disputed_share=float(np.mean(held_out[nodes].argmax(axis=1) != labels[nodes])),
        suspects=ranked(suspicion),
        suspicion=suspicion,
        alternatives=np.where(is_given, -1, probabilities).argmax(axis=1),
        probabilities=probabilities.astype(np.float32),
        held_out=held_out,
        confusion=confusion,
        verified=np.full(len(labels), UNLABELLED),
        to_check=np.arange(0),
    )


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
