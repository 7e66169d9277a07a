"""Student's t, for the 95% intervals of reports, laws and the gate."""

from scipy.special import stdtrit  # scipy.stats takes half a second to import.


def t_quantile(freedom: int, comparisons: int = 1) -> float:
    """For a 95% interval. Those of so many comparisons then hold together (Bonferroni)."""
    return stdtrit(freedom, 1 - 0.025 / comparisons)
