"""Chooses labels for a run of rows together, so that they do not flicker.

It finds the sequence of labels with the most evidence, where every change of label has a cost (Viterbi's algorithm).
The constants were chosen with `harness/benchmarks/measure/smoothing.py`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Mask
from nas1d.bench.data.units import MIN_PROBABILITY

CHANGE_COST = 1.5  # in log-odds
MAX_LOG_ODDS = 4.0  # networks are often surer than they should be
# With this weight at most, no single row can pay for the two changes of an episode of its own.
_MAX_WEIGHT = 0.5


def smooth_labels(
    probabilities: Floats,
    weights: NDArray[np.float64],
    thresholds: Sequence[float] | None,
    multi_hot: bool,
    change_cost: float = CHANGE_COST,
) -> Mask:
    """Return rows x labels: which labels each row has. `weights` is each row's share of a piece of evidence."""
    labels = probabilities.shape[1]
    odds, cuts = probabilities.astype(np.float64), np.array(thresholds or [0.5] * labels)
    # Exclusive classes are the states of one chain. Otherwise each label is a chain, which is off or on.
    if multi_hot:
        odds, cuts = np.stack([1 - odds, odds], axis=2), np.stack([1 - cuts, cuts], axis=1)
    else:
        odds = odds[:, None]
    evidence = np.log(np.maximum(odds, MIN_PROBABILITY) / np.maximum(cuts, MIN_PROBABILITY))
    evidence = np.maximum(evidence - evidence.max(axis=2, keepdims=True), -MAX_LOG_ODDS)
    states = _best_paths(evidence * np.minimum(weights, _MAX_WEIGHT)[:, None, None], change_cost)
    return np.asarray(states == (1 if multi_hot else np.arange(labels)))


def _best_paths(evidence: NDArray[np.float64], change_cost: float) -> Indices:
    """Return rows x chains of states, given rows x chains x states of evidence."""
    totals = evidence.copy()
    for row in range(1, len(totals)):
        before = totals[row - 1]
        totals[row] += np.maximum(before, before.max(axis=1, keepdims=True) - change_cost)
    best = totals.argmax(axis=2)
    stays = totals >= totals.max(axis=2, keepdims=True) - change_cost
    chains = np.arange(totals.shape[1])
    for row in range(len(totals) - 2, -1, -1):
        np.copyto(best[row], best[row + 1], where=stays[row, chains, best[row + 1]])
    return np.asarray(best)
