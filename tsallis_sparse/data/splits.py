"""Seeded splits. They look at what the labels are only to give each class its own."""

import re
from typing import NamedTuple

import numpy as np

from tsallis_sparse._util.checks import check_count
from tsallis_sparse._util.messages import some, warn
from tsallis_sparse._util.streams import Stream, random_stream
from tsallis_sparse.data.dataset import (
    UNLABELLED,
    Dataset,
    Mask,
    detached,
    observed_mask,
    refuse_stale_noise,
    scorable_mask,
    trusted,
)

GENERATED_TRAIN_SHARE = 0.25
_LOADED_SHARE = 0.1  # For training, and as much again for validation.
_PART = re.compile(r"(?P<count>\d+)(?P<each>-per-class)?|(?P<share>\d*\.?\d+)(?P<percent>%)?")
_PART_NAMES = ("training", "validation", "test")


class Part(NamedTuple):
    """A count, a count for each class, or a share of the labelled nodes."""

    number: int = 0
    per_class: bool = False
    share: float | None = None

    @staticmethod
    def of(match: re.Match[str]) -> "Part":
        if match["count"]:
            return Part(int(match["count"]), per_class=bool(match["each"]))
        return Part(share=float(match["share"]) / (100 if match["percent"] else 1))

    def size(self, labelled: int) -> int:
        return self.number if self.share is None else round(self.share * labelled)

    def __str__(self) -> str:
        if self.share is not None:
            return f"{100 * self.share:.10g}%"
        return f"{self.number}-per-class" if self.per_class else str(self.number)


def split(data: Dataset, rule: str, seed: int = 0) -> Dataset:
    """A copy with a new split. Every class gets a training label, if there are enough of these.

    Args:
        data: The graph, before any `corrupt`. A split that its noise did not reach is refused.
        rule: TRAIN/VAL/TEST, or TRAIN/VAL to test on the rest. Each part is a count (`500`), a
            share of the labelled nodes (`15%` or `0.15`), or a count a class (`20-per-class`).
        seed: For the split alone.

    >>> int(ts.split(ts.sbm(100), "5-per-class/10%").test_mask.sum())
    70
    """
    drawn = split_by_rule(data, rule, seed)
    warn_of_split(drawn)
    return detached(drawn)


def split_by_rule(data: Dataset, rule: str, seed: int) -> Dataset:
    """For a run, whose fit gives the warnings of `warn_of_split`."""
    parts, random = _parts(rule), random_stream(seed, Stream.SPLIT)
    labelled, free, masks = data.labels != UNLABELLED, scorable_mask(data), []
    for name, part in zip(_PART_NAMES, parts, strict=False):
        candidates = free if name == "test" else free & labelled
        labels = data.clean_labels if name == "test" else data.labels
        if part.per_class:
            chosen = _choose_by_class(candidates, labels, part.number, random)
            have = np.bincount(labels[chosen], minlength=data.num_classes)
            have[~np.isin(np.arange(data.num_classes), labels)] = part.number  # Empty classes.
            if have.min() < part.number:
                raise ValueError(
                    f"split {rule}: class {data.class_names[int(have.argmin())]!r} has only "
                    f"{have.min()} labels left for {name}; ask for fewer a class, or for a count "
                    "or a share of all classes, such as 500 or 15%"
                )
        else:
            size = part.size(int(labelled.sum()))
            _check_part(rule, name, size, int(candidates.sum()))
            chosen = _choose(candidates, size, random)
        masks.append(chosen)
        free = free & ~chosen
    train, val, test = masks if len(masks) == 3 else (*masks, free)
    val_mask = val if val.any() else None
    drawn = trusted(data, train_mask=train, val_mask=val_mask, test_mask=test, fixed_split=True)
    drawn = with_every_class(drawn, seed)
    refuse_stale_noise(drawn)
    return drawn


def with_every_class(
    data: Dataset, seed: int, candidates: Mask | None = None, may_grow: bool = False
) -> Dataset:
    """Mends a fresh draw from `candidates`, by default all nodes, that leaves a class untrained.

    One node of that class trades places with a training node whose class has another. Where none
    is left to trade, it joins the training nodes only if they `may_grow`.
    """
    data, untrained = trusted(data, split_mended=False), _untrained_classes(data)
    if not untrained.any():
        return data
    labels, train, random = data.labels, data.train_mask, random_stream(seed, Stream.SPLIT, 1)
    wanted = (labels != UNLABELLED) & untrained[labels]
    wanted = wanted if candidates is None else wanted & candidates
    nodes = random.permutation(np.flatnonzero(wanted))
    # Unused nodes come first, and validation nodes last.
    nodes = nodes[np.lexsort((data.test_mask[nodes], observed_mask(data)[nodes]))]
    entering = nodes[np.sort(np.unique(labels[nodes], return_index=True)[1])]
    spare = train & ~_choose_by_class(train, labels, 1, random)
    leaving = random.permutation(np.flatnonzero(spare))[: len(entering)]
    trading = entering[: len(leaving)]
    entering = entering if may_grow else trading
    mended = detached(data, split_mended=len(entering) > 0)
    for mask in (mended.train_mask, mended.val_mask, mended.test_mask):
        if mask is not None:
            mask[leaving] = mask[trading]
            mask[entering] = mask is mended.train_mask
    return mended


def warn_of_split(data: Dataset) -> None:
    """Of classes that have nodes but do not train. It refuses noise planted for another split."""
    if data.partition is not None:  # It was warned of while it was whole.
        return
    refuse_stale_noise(data)
    untrained = np.flatnonzero(_untrained_classes(data))
    if len(untrained):  # Searching all labels is slow.
        untrained = untrained[np.isin(untrained, [data.labels, data.clean_labels])]
    if len(untrained):
        names = some([data.class_names[label] for label in untrained.tolist()])
        warn(
            f"no training label is of class {names}, so no model can learn it; "
            "train on more labels, as with --split 60%/20% (ts.split)"
        )


def _untrained_classes(data: Dataset) -> np.ndarray:
    def among(nodes: slice) -> np.ndarray:
        labels = data.labels[nodes][data.train_mask[nodes]]
        return np.bincount(labels, minlength=data.num_classes) == 0

    among_first = among(slice(4096))  # In a large graph, these nearly always settle it.
    return among(slice(None)) if among_first.any() else among_first


def checked_rule(name: str, rule: object) -> str:
    """In one spelling, so that equal splits have equal keys."""
    return "/".join(map(str, _parts(rule)))


def expected_sizes(rule: str, nodes: int, classes: int) -> list[int]:
    """Of the parts, for a graph not yet generated. It refuses what `split` would."""
    sizes: list[int] = []
    for name, part in zip(_PART_NAMES, _parts(rule), strict=False):
        left = nodes - sum(sizes)
        sizes.append(part.number * classes if part.per_class else part.size(nodes))
        _check_part(rule, name, sizes[-1], left)
    return sizes


def _parts(rule: object) -> list[Part]:
    found = [_PART.fullmatch(text.strip()) for text in str(rule).split("/")]
    parts = [Part.of(match) for match in found if match]
    is_well_formed = len(parts) == len(found) and len(parts) in (2, 3)
    if not is_well_formed or any((part.share or 0) > 1 for part in parts):
        raise ValueError(
            f"a split is TRAIN/VAL or TRAIN/VAL/TEST, each part like 500, 15% or 20-per-class, "
            f"not {rule!r}"
        )
    if not (parts[0].number or parts[0].share):
        raise ValueError(f"split {rule} has no training nodes")
    return parts


def _check_part(rule: str, name: str, size: int, left: int) -> None:
    if size > left:
        raise ValueError(f"split {rule} needs {size:,} {name} nodes, and only {left:,} are left")
    if name == "training":
        check_count(f"the number of training nodes of split {rule}", size, 1, left)


def generated_count(nodes: int, train_count: int | None) -> int:
    return max(1, round(GENERATED_TRAIN_SHARE * nodes)) if train_count is None else train_count


def generated_split(nodes: int, train_count: int | None, seed: int) -> dict[str, Mask | None]:
    count = generated_count(nodes, train_count)
    check_count("the number of training nodes", count, 1, nodes)
    train = _choose(np.ones(nodes, bool), count, random_stream(seed, Stream.SPLIT))
    return {"train_mask": train, "val_mask": None, "test_mask": ~train}


def loaded_split(data: Dataset, train_count: int | None, seed: int) -> Dataset:
    """The file's own split where it has one, or a seeded one, with `train_count` labels."""
    random = random_stream(seed, Stream.SPLIT)
    labelled = data.labels != UNLABELLED
    if not data.fixed_split:
        share = round(_LOADED_SHARE * labelled.sum())
        val = _choose(labelled, share, random)
        count = max(1, share) if train_count is None else train_count
        check_count("the number of training nodes", count, 1, labelled.sum() - share)
        train = _choose(labelled & ~val, count, random)
        test = scorable_mask(data) & ~val & ~train
        drawn = trusted(data, train_mask=train, val_mask=val, test_mask=test)
        return with_every_class(drawn, seed, may_grow=train_count is None)
    if train_count is None:
        return data
    unused = labelled & ~observed_mask(data) & ~data.test_mask
    have = int(data.train_mask.sum())
    check_count("the number of training nodes", train_count, 1, have + unused.sum())
    if train_count <= have:
        candidates, train = data.train_mask, _choose(data.train_mask, train_count, random)
    else:
        candidates, train = unused, data.train_mask | _choose(unused, train_count - have, random)
    drawn = with_every_class(trusted(data, train_mask=train), seed, candidates)
    refuse_stale_noise(drawn)
    return drawn


def hold_out(data: Dataset, share: float, seed: int = 0) -> Dataset:
    """A copy in which random training nodes have moved to the validation set.

    Args:
        data: The graph. Every class keeps a training label, if enough nodes stay.
        share: Of the training nodes, above 0 and below 1.
        seed: For this draw alone.

    >>> int(ts.hold_out(ts.sbm(100), 0.2).val_mask.sum())
    5
    """
    count = held_out_count(int(data.train_mask.sum()), share)
    moved = _choose(data.train_mask, count, random_stream(seed, Stream.VALIDATION))
    train = data.train_mask & ~moved
    drawn = trusted(data, train_mask=train, val_mask=observed_mask(data) & ~train, fixed_split=True)
    held = with_every_class(drawn, seed, data.train_mask)
    return detached(held, split_mended=data.split_mended or held.split_mended)


def held_out_count(have: int, share: float) -> int:
    if not (0 < share < 1 and 0 < round(share * have) < have):
        raise ValueError(
            f"a validation share of {share} leaves none of the {have} training labels "
            "for validation, or none for training"
        )
    return round(share * have)


def _choose_by_class(
    candidates: Mask, labels: np.ndarray, count: int, random: np.random.RandomState
) -> Mask:
    """`count` of each class, or all that it has."""
    nodes = random.permutation(np.flatnonzero(candidates & (labels != UNLABELLED)))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    rank = np.arange(len(nodes)) - np.searchsorted(labels[nodes], labels[nodes])
    chosen = np.zeros_like(candidates)
    chosen[nodes[rank < count]] = True
    return chosen


def _choose(candidates: Mask, count: int, random: np.random.RandomState) -> Mask:
    """A smaller count gives a subset of a larger one's nodes."""
    nodes = np.arange(len(candidates), dtype=np.int32)[candidates]
    random.shuffle(nodes)
    chosen = np.zeros_like(candidates)
    chosen[nodes[:count]] = True
    return chosen
