"""How far a score can be trusted: 95% percentile bootstraps, over test subjects or over runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import betaincinv, ndtr, stdtrit

from nas1d.bench.data.arrays import Targets, Texts
from nas1d.bench.metrics import ERRORS, as_targets, from_totals, tallies

RESAMPLES = 1_000
FEW_UNITS = 10
LEAST_RUNS_FOR_INTERVAL = 5  # with fewer, it is little more than their range, and far too narrow
_TAILS = (0.025, 0.975)
_DRAWS_AT_ONCE = 2**22

Interval = tuple[float, float]


@dataclass(frozen=True)
class Tested:
    """Some runs' answers on the same test rows."""

    labels: Targets
    predictions: Sequence[Targets]
    units: Texts  # each row's
    unit: str  # what a unit is: subject, record or row

    @classmethod
    def of(cls, metric: str, runs: Sequence[pl.DataFrame]) -> "Tested":
        """From each run's rows of the predictions table."""
        tested = [run.filter(split="test").sort("row") for run in runs]
        texts = pl.concat([tested[0]["label"], *(run["prediction"] for run in tested)]).to_numpy()
        labels, *predictions = as_targets(metric, texts).reshape(len(runs) + 1, -1)
        units = units_of(tested[0])
        return cls(labels, predictions, units.to_numpy(), units.name)

    @property
    def count(self) -> int:
        return len(np.unique(self.units))


def units_of(rows: pl.DataFrame) -> pl.Series:
    """The largest unit that is known of each row, named subject, record or row."""
    columns = {"subject": "group", "record": "record", "row": "row"}
    return next(rows[column].alias(unit) for unit, column in columns.items() if not rows[column].has_nulls())


def central(draws: NDArray[Any]) -> Interval:
    low, high = np.quantile(draws, _TAILS).tolist()
    return low, high


def resampled_scores(metric: str, labels: Targets, predictions: Sequence[Targets], units: Texts) -> NDArray[np.float64]:
    """Runs x resamples. Each resample draws whole units, the same ones for every run."""
    unit_of = np.unique(units, return_inverse=True)[1]
    count, rng, sums = int(unit_of.max()) + 1, np.random.default_rng(0), []
    for own in predictions:
        places, amounts, length = tallies(metric, labels, own)
        sums.append(coo_array((amounts.ravel(), (places.ravel(), np.tile(unit_of, 3))), (length, count)).tocsr())
    scores = []
    for batch in np.array_split(range(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * count // _DRAWS_AT_ONCE)):
        drawn = np.stack([np.bincount(rng.integers(count, size=count), minlength=count) for _ in batch], 1, dtype=float)
        scores.append([from_totals(metric, (own @ drawn).T) for own in sums])
    return np.concatenate(scores, axis=1)


def score_interval(metric: str, labels: Targets, predictions: Targets, units: Texts | None) -> Interval | None:
    """Draws whole units, or else rows. None if there is only one."""
    units = np.arange(len(labels)).astype(str) if units is None else units
    if (count := len(np.unique(units))) < 2:
        return None
    low, high = central(resampled_scores(metric, labels, [predictions], units))
    if metric not in ERRORS and (labels == predictions).all():
        # Resampling no errors gives no errors. This is the exact binomial bound for as many faultless units.
        low = float(betaincinv(count, 1, _TAILS[0]))
    return low, high


def mean_interval(scores: NDArray[Any]) -> Interval | None:
    """Of the mean over runs. Hesterberg's expanded percentiles offset the narrowness of a small sample's bootstrap."""
    if (count := len(scores)) < LEAST_RUNS_FOR_INTERVAL:
        return None
    means = np.random.default_rng(0).choice(scores, (RESAMPLES, count)).mean(axis=1)
    low, high = np.quantile(means, ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, _TAILS))).tolist()
    return low, high
