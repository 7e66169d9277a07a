import numpy as np
import pytest
from scipy import stats

from tsallis_sparse.measure import statistics


def test_a_law_is_the_regression_of_the_logarithms_and_finds_its_bend():
    sizes = np.logspace(3, 7, 5)
    seconds = sizes * np.maximum(sizes / 1e5, 1) ** 0.3
    law = statistics.power_law(sizes, *[seconds] * 3)
    (slope, _), covariance = np.polyfit(np.log(sizes), np.log(seconds), 1, cov=True)
    assert law["exponent"] == pytest.approx(slope)
    assert law["exponent_high"] == pytest.approx(slope + 3.18245 * covariance[0, 0] ** 0.5)
    bend = [law[name] for name in ("bends_at", "exponent_below", "exponent_above")]
    assert bend == pytest.approx([1e5, 1, 1.3])
    assert statistics.power_law(*[sizes] * 4)["bends_at"] is None
    two = statistics.power_law(*np.array([[1, 10], [1, 10], [1, 10], [10, 100]]))
    assert [two["exponent_low"], two["exponent_high"]] == pytest.approx([0, 2])


def test_a_share_of_one_has_an_interval():
    z = stats.norm.ppf(0.975)
    assert statistics.share_half_width(1.0, 50) == pytest.approx(z**2 / (50 + z**2))


def test_only_the_running_interval_holds_at_all_looks():
    def coverage(half_width):
        runs = np.random.default_rng(0).standard_normal((200, 40))
        return np.mean(
            [all(abs(r[:n].mean()) <= half_width(r[:n]) for n in range(4, 41)) for r in runs]
        )

    assert coverage(statistics.running_half_width) >= 0.95
    assert coverage(statistics.half_width) < 0.85
