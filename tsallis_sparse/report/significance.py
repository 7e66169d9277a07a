"""Paired t-tests, corrected for the number of comparisons in a report."""

import numpy as np
import pandas as pd
from scipy import stats

from tsallis_sparse.measure.statistics import t_quantile


def p_value(gains: pd.Series) -> float:
    """Two-sided, against a mean of 0. Equal gains have no spread, and get the sign test's."""
    if len(gains) < 2:
        return np.nan
    if np.ptp(gains.to_numpy()) < 1e-12:
        return 1.0 if abs(gains.mean()) < 1e-12 else 2.0 ** (1 - len(gains))
    return stats.ttest_1samp(gains, 0).pvalue


def corrected(cells: pd.DataFrame) -> pd.DataFrame:
    """With Holm's p-values, and Bonferroni's intervals, over all the gains that have a p-value."""
    ascending = cells.gain_p.dropna().sort_values()
    count, freedom = len(ascending), cells.pairs - 1
    holm = (ascending * np.arange(count, 0, -1)).cummax().clip(upper=1)
    widening = t_quantile(freedom, max(count, 1)) / t_quantile(freedom)
    return cells.assign(
        gain_p_corrected=holm, gain_interval_corrected=cells.gain_interval * widening
    )
