"""How far a score can be trusted: 95% percentile bootstraps, over test subjects or over runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import betaincinv, ndtr, stdtrit

from nas1d.bench.data.arrays import Indices
from nas1d.bench.metrics import Tally

RESAMPLES = 1_000
FEW_CLUSTERS = 10
LEAST_RUNS_FOR_INTERVAL = 5  # with fewer, it is little more than their range, and far too narrow
_TAILS = (0.025, 0.975)
_VALUES_AT_ONCE = 2**22

Interval = tuple[float, float]


def central(draws: NDArray[Any]) -> Interval:
    """Of the resamples in which the figure is defined."""
    low, high = np.nanquantile(draws, _TAILS).tolist()
    return low, high


def resampled(tallies: Sequence[Tally], clusters: Indices) -> NDArray[np.float64]:
    """Tallies x resamples. Each resample draws whole clusters, the same ones for every tally."""
    count, rng = int(clusters.max()) + 1, np.random.default_rng(0)
    sums = [
        coo_array(
            (own.amounts.ravel(), (own.places.ravel(), np.tile(clusters, len(own.places)))), (own.length, count)
        ).tocsr()
        for own in tallies
    ]
    widest, figures = max(count, *(own.length for own in tallies)), []
    for batch in np.array_split(range(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * widest // _VALUES_AT_ONCE)):
        drawn = np.stack([np.bincount(rng.integers(count, size=count), minlength=count) for _ in batch], 1, dtype=float)
        figures.append([own.of_totals((summed @ drawn).T) for own, summed in zip(tallies, sums, strict=True)])
    return np.concatenate(figures, axis=1)


def exact_at_the_ends(interval: Interval, count: int) -> Interval:
    """Resampling no errors gives no errors. A share of 1 or 0 gets the exact binomial bound for `count` cases."""
    bound = float(betaincinv(count, 1, _TAILS[0]))
    return {(1.0, 1.0): (bound, 1.0), (0.0, 0.0): (0.0, 1 - bound)}.get(interval, interval)


def mean_interval(scores: NDArray[Any]) -> Interval | None:
    """Of the mean over runs. Hesterberg's expanded percentiles offset the narrowness of a small sample's bootstrap."""
    if (count := len(scores)) < LEAST_RUNS_FOR_INTERVAL:
        return None
    means = np.random.default_rng(0).choice(scores, (RESAMPLES, count)).mean(axis=1)
    low, high = np.quantile(means, ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, _TAILS))).tolist()
    return low, high
