"""Gives each beat its context: the intervals around it, and how it differs from its record's typical beat.

One beat's shape cannot show that it came early, or that it is unusual for this person. No label is used.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Mask

# The numbers count the beats that a mean or a quantile is taken over.
FEATURE_NAMES = (
    "rr_before_over_mean_10",
    "rr_before_over_mean_80",
    "rr_before_over_mean_400",
    "rr_before_over_long_40",
    "rr_before_over_previous",
    "rr_after_over_mean_80",
    "rr_after_over_mean_400",
    "rr_next_over_after",
    "irregularity_median_40",
    "irregularity_low_40",
)
_INTERVAL_SECONDS = (0.15, 3.0)  # one outside this range is a detector's slip or a gap, and must not rule a mean


def interval_features(peak_seconds: NDArray[np.float64]) -> Floats:
    """Return each beat's `FEATURE_NAMES`, given the times of all the beats of an unbroken stretch.

    A ratio of intervals is given as its logarithm. Irregularity tells an early beat from one of many irregular ones.
    """
    if len(peak_seconds) < 2:
        return np.full((len(peak_seconds), len(FEATURE_NAMES)), np.nan, np.float32)
    intervals = np.diff(peak_seconds).clip(*_INTERVAL_SECONDS)
    # The first and last beats repeat the intervals that they have.
    padded = np.pad(intervals, 2, mode="edge")
    previous, before, after, following = (padded[start : start + len(peak_seconds)] for start in range(4))
    mean_10, mean_80, mean_400 = (_nearest(before, count).mean(axis=1) for count in (10, 80, 400))
    ratios = (
        before / mean_10,
        before / mean_80,
        before / mean_400,
        before / np.quantile(_nearest(before, 40), 0.8, axis=1),
        before / previous,
        after / mean_80,
        after / mean_400,
        following / after,
    )
    irregularities = np.quantile(_nearest(np.abs(np.log(after / before)), 40), (0.5, 0.25), axis=1)
    return np.column_stack([*np.log(ratios), *irregularities]).astype(np.float32)


def _nearest(values: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Return a row for each value, with it and the `count` around it. The ends are mirrored."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(values, count // 2, mode="symmetric"), count + 1)


def with_typical_beat(x: Floats, is_valid: Mask) -> Floats:
    """Return beats x length x leads with a further channel for each lead: the beat less the typical one."""
    typical = np.median(x[is_valid], axis=0) if is_valid.any() else np.float32(0)
    return np.concatenate([x, x - typical], axis=2)


def channel_names(leads: Sequence[str]) -> tuple[str, ...]:
    """Return the names of the channels that `with_typical_beat` gives."""
    return (*leads, *(f"{lead} less typical" for lead in leads))
