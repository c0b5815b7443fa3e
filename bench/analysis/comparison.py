"""Whether one strategy's lead over another is more than chance."""

from collections.abc import Mapping
from itertools import combinations, count
from math import comb
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nas1d.bench.analysis.intervals import central

ALPHA = 0.05
LEAST_PAIRED_RUNS = 3
_MOST_PERMUTATIONS = 13_000  # eight runs against eight

# By repeat. Higher is better, and a run that left no model has minus infinity.
Scores = Mapping[int, float]

_PAIRS = {
    "strategy": pl.String,
    "against": pl.String,
    "repeats": pl.Int64,
    "lead": pl.Float64,
    "lead_low": pl.Float64,
    "lead_high": pl.Float64,
    "probability": pl.Float64,
    "p": pl.Float64,
}


def holm(p_values: NDArray[Any]) -> NDArray[np.float64]:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])


def repeats_needed(pairs: int) -> int:
    """With fewer, even a strategy that wins every run cannot pass the corrected rank test."""
    return next(runs for runs in count(2) if pairs * 2 / comb(2 * runs, runs) < ALPHA)


def rank_test(first: NDArray[Any], second: NDArray[Any]) -> float | None:
    """Two-sided Mann-Whitney. Small samples are enumerated, because with ties the normal approximation is too bold."""
    if min(len(first), len(second)) < 2:
        return None
    from scipy import stats

    few = comb(len(first) + len(second), len(first)) <= _MOST_PERMUTATIONS
    method = stats.PermutationMethod(_MOST_PERMUTATIONS) if few else "asymptotic"
    return float(stats.mannwhitneyu(first, second, method=method).pvalue)


def overlapping_splits_test(gaps: NDArray[Any], test_over_train: float) -> tuple[float, float, float] | None:
    """Nadeau and Bengio's corrected resampled t-test: the two-sided p, and the ends of the mean's 95% interval."""
    # Gaps that are all the same give no variance to judge by.
    if len(gaps) < LEAST_PAIRED_RUNS or np.allclose(gaps, gaps[0], rtol=1e-9, atol=0):
        return None
    from scipy import stats

    error, law = np.sqrt((1 / len(gaps) + test_over_train) * gaps.var(ddof=1)), stats.t(len(gaps) - 1)
    low, high = gaps.mean() + error * np.array(law.interval(1 - ALPHA))
    return float(2 * law.sf(abs(gaps.mean()) / error)), float(low), float(high)


def compare_on_one_split(scores: Mapping[str, Scores], resampled: Mapping[str, NDArray[Any]] | None) -> pl.DataFrame:
    """A row for each pair, in the order given.

    `resampled` has each strategy's mean score on the same resamples of the test subjects. Without it nothing is
    `separated`.
    """
    rows = []
    for first, second in combinations(scores, 2):
        ours, theirs = (np.array(list(scores[name].values())) for name in (first, second))
        row = {"strategy": first, "against": second, "probability": _wins(ours, theirs), "p": rank_test(ours, theirs)}
        row["lead"] = ours[np.isfinite(ours)].mean() - theirs[np.isfinite(theirs)].mean()
        if resampled:
            row["lead_low"], row["lead_high"] = central(resampled[first] - resampled[second])
        rows.append(row | {"repeats": min(len(ours), len(theirs))})
    return _judged(rows)


def compare_over_splits(scores: Mapping[str, Scores], parts: Mapping[int, int], test_over_train: float) -> pl.DataFrame:
    """The same, on the repeats that a pair shares. `parts` numbers each repeat's test part: equal ones count once."""
    rows = []
    for first, second in combinations(scores, 2):
        shared = sorted(scores[first].keys() & scores[second].keys())
        ours, theirs = (np.array([scores[name][repeat] for repeat in shared]) for name in (first, second))
        scored = np.isfinite(ours) & np.isfinite(theirs)
        each, tested = ours[scored] - theirs[scored], np.array([parts[repeat] for repeat in shared])[scored]
        gaps = np.array([each[tested == part].mean() for part in np.unique(tested)])
        row = {"strategy": first, "against": second, "repeats": len(gaps), "lead": gaps.mean() if len(gaps) else None}
        row["probability"] = _wins(ours, theirs) if shared else None
        row["p"], row["lead_low"], row["lead_high"] = overlapping_splits_test(gaps, test_over_train) or (None,) * 3
        rows.append(row)
    return _judged(rows)


def _wins(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    return float(np.mean((ours[:, None] > theirs) + (ours[:, None] == theirs) / 2))


def _judged(rows: list[dict[str, Any]]) -> pl.DataFrame:
    pairs = pl.DataFrame(rows, _PAIRS)
    corrected = pl.when(pl.col("p").is_not_null()).then(pl.Series(holm(pairs["p"].fill_null(1).to_numpy())))
    significant = (corrected < ALPHA) & (pl.col("probability") > 0.5)
    return pairs.with_columns(p_holm=corrected, separated=(significant & (pl.col("lead_low") > 0)).fill_null(False))
