"""The draw and the interval, on a made-up ranking."""

import warnings

import numpy as np
import pytest
from scipy.stats import binomtest

from tsallis_sparse._util.messages import DoubtWarning
from tsallis_sparse.data.verified import Checks
from tsallis_sparse.methods.ensemble.trust import Opinion
from tsallis_sparse.study.audit.interval import stratified_share, wrong_share
from tsallis_sparse.study.audit.sample import draw_checks, strata_of

pytestmark = pytest.mark.filterwarnings("error")


class Labels:
    """Errors grow rarer down the ranking, and are commonest under label 0."""

    def __init__(self, count=2000, rate=0.3):
        random = np.random.RandomState(0)
        labels, suspects = random.randint(4, size=count), random.permutation(count)
        chance = rate * (1.5 - suspects.argsort() / count) * np.where(labels == 0, 2.2, 0.6)
        wrong = random.random_sample(count) < chance
        self.first = Opinion(labels, None, None, suspects)
        self.truth, self.share = (labels + wrong) % 4, wrong.mean()

    def drawn(self, count, seed=0, earlier=None):
        return draw_checks(self.first, count, earlier, np.random.RandomState(seed))

    def filled(self, checks, rows=slice(None)):
        classes = checks.classes.copy()
        classes[rows] = self.truth[checks.nodes[rows]]
        return checks._replace(classes=classes)

    def interval(self, checks):
        return wrong_share(checks, self.first, np.arange(len(self.truth)))

    def top(self, count):
        nodes = self.first.suspects[:count]
        return Checks.picked(nodes, self.truth[nodes]).or_given(self.first.labels)


@pytest.mark.parametrize("wrong", [0, 3, 60, 100])
def test_one_stratum_of_a_large_graph_gives_wilsons_interval(wrong):
    share = stratified_share(np.array([wrong]), np.array([100]), np.array([10**9]), 10**9)
    expected = binomtest(wrong, 100).proportion_ci(method="wilson")
    assert share == pytest.approx((wrong / 100, *expected), abs=1e-3)


HABITS = {
    "whole": lambda g, s: g.filled(g.drawn(120, s)),
    "the top rows": lambda g, s: g.filled(g.drawn(120, s), slice(45)),
    "two rounds": lambda g, s: g.filled(g.drawn(60, s, g.filled(g.drawn(90, s), slice(50)))),
    "after own checks": lambda g, s: g.filled(g.drawn(80, s, g.top(40)), slice(100)),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize(("count", "rate"), [(2000, 0.3), (2000, 0.02), (150, 0.2)])
def test_the_interval_holds_the_share(habit, count, rate):
    graph = Labels(count, rate)
    shares = np.array([graph.interval(HABITS[habit](graph, seed)) for seed in range(150)])
    estimate, low, high = shares.T
    assert np.mean((low <= graph.share) & (graph.share <= high)) >= 0.91
    assert estimate.mean() == pytest.approx(graph.share, abs=0.02)
    assert np.mean(high - low) < 0.3


def test_each_label_is_drawn_with_the_probability_that_the_file_implies():
    graph = Labels(400)
    hits = np.bincount(np.concatenate([graph.drawn(80, s).nodes for s in range(400)])) / 400
    strata = strata_of(graph.first)
    sizes = np.bincount(strata)
    np.testing.assert_allclose(hits, 10 / sizes[strata], atol=0.1)
    assert sizes[1] < sizes[-1] / 2


@pytest.mark.parametrize("count", [2, 7, 60])
def test_checking_every_label_gives_the_share_itself(count):
    graph = Labels(count)
    checks = graph.drawn(200, earlier=graph.top(1))
    assert sorted(checks.nodes) == list(range(count))
    assert graph.interval(graph.filled(checks)) == pytest.approx([graph.share] * 3)


def test_a_second_round_asks_for_new_nodes_and_keeps_the_first():
    graph = Labels()
    one = graph.filled(graph.drawn(100), slice(70))
    two = graph.drawn(50, earlier=one)
    assert (len(set(two.nodes)), two.filled.sum()) == (120, 70)
    assert graph.interval(two) == graph.interval(one)


def test_checks_drawn_from_another_ranking_leave_the_sample():
    graph = Labels()
    one = graph.filled(graph.drawn(100))
    graph.first = graph.first._replace(suspects=graph.first.suspects[::-1])
    with pytest.warns(DoubtWarning, match="have changed"):
        two = graph.drawn(50, earlier=one)
    assert two.filled.sum() == 100 and graph.interval(two) is None


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("column", ["given", "stratum", "nodes"])
def test_a_file_that_is_sorted_and_then_partly_filled_gets_a_wide_interval(column, deleted):
    graph = Labels()
    checks = graph.drawn(200)
    rows = getattr(checks, column).argsort(kind="stable")[:70]
    checks = graph.filled(checks, rows)
    with warnings.catch_warnings(action="ignore"):
        share = graph.interval(checks.rows(rows) if deleted else checks)
    assert share.low < graph.share < share.high and share.high - share.low > 0.5


def test_filling_in_only_the_wrong_labels_does_not_make_all_wrong():
    graph = Labels()
    checks = graph.drawn(200)
    checks = graph.filled(checks, graph.truth[checks.nodes] != checks.given)
    with pytest.warns(DoubtWarning, match="rows were skipped"):
        share = graph.interval(checks)
    assert share.low < graph.share and share.estimate == pytest.approx(graph.share, abs=0.07)


def test_the_interval_holds_the_share_where_the_hard_rows_are_skipped():
    graph, held = Labels(), []
    for seed in range(30):
        checks = graph.drawn(400, seed)
        is_wrong = graph.truth[checks.nodes] != checks.given
        is_hard = is_wrong & (np.random.RandomState(seed).random_sample(400) < 0.3)
        with pytest.warns(DoubtWarning, match="fill in the rows of"):
            share = graph.interval(graph.filled(checks, ~is_hard))
        held.append(share.low < graph.share < share.high < share.low + 0.25)
    assert np.mean(held) >= 0.9
