"""Deals subjects, records or rows to the parts of a split, so that each part gets its share of every label."""

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Indices


def deal_by_labels(counts: Indices, sizes: Indices, shares: NDArray[np.float64], rng: np.random.Generator) -> Indices:
    """Return each unit's part, by iterative stratification. `counts` is units x labels, and `sizes` each unit's rows.

    The units that have the rarest label are dealt first. Those of each later label make up what the parts still lack.
    """
    rarest_first = np.argsort(np.count_nonzero(counts, axis=0), kind="stable")
    # The units that have no label come last, and level the parts' rows.
    counts = np.column_stack([counts[:, rarest_first], sizes])
    lacking = np.outer(shares, counts.sum(axis=0))
    is_present = np.zeros(lacking.shape, bool)
    parts = np.full(len(sizes), -1)
    for label in range(counts.shape[1]):
        members = rng.permutation(np.flatnonzero((parts < 0) & (counts[:, label] > 0)))
        # A part that has none of the label gets one unit first, the largest part before the others.
        empty = np.flatnonzero(~is_present[:, label])
        empty = empty[np.lexsort((-lacking[empty, -1], -shares[empty]))][: len(members)]
        firsts, rest = members[: len(empty)], members[len(empty) :]
        parts[firsts] = empty
        wanted = lacking[:, label] - np.bincount(empty, counts[firsts, label], len(shares))
        parts[rest] = _in_proportion(counts[rest, label], np.maximum(wanted, 1e-9), rng)
        for part in range(len(shares)):
            dealt = counts[members[parts[members] == part]].sum(axis=0)
            lacking[part] -= dealt
            is_present[part] |= dealt > 0
    return parts


def _in_proportion(sizes: Indices, wanted: NDArray[np.float64], rng: np.random.Generator) -> Indices:
    """Cut a line of units into pieces whose sizes are in about these proportions."""
    positions = (np.cumsum(sizes) - sizes * rng.random()) / sizes.sum()
    return np.asarray(np.searchsorted(np.cumsum(wanted)[:-1] / wanted.sum(), positions))
