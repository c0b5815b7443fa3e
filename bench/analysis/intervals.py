"""How far a test score can be trusted."""

import numpy as np
from scipy.special import betaincinv

from nas1d.bench.data.arrays import Targets, Texts
from nas1d.bench.metrics import ERRORS, METRICS

RESAMPLES = 1_000
_TAILS = (0.025, 0.975)


def score_interval(
    metric: str, labels: Targets, predictions: Targets, units: Texts | None
) -> tuple[float, float] | None:
    """A 95% percentile bootstrap that draws whole units, or else rows. None if there is only one."""
    unit_of = np.arange(len(labels)) if units is None else np.unique(units, return_inverse=True)[1]
    if (count := int(unit_of.max()) + 1) < 2:
        return None
    rng, scores = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)[unit_of]
        scores.append(METRICS[metric](np.repeat(labels, drawn), np.repeat(predictions, drawn)))
    low, high = np.quantile(scores, _TAILS).tolist()
    if metric not in ERRORS and (labels == predictions).all():
        # Resampling no errors gives no errors. This is the exact binomial bound for as many faultless units.
        low = float(betaincinv(count, 1, _TAILS[0]))
    return low, high
