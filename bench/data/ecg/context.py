"""Gives each beat its context: the intervals around it, and how it differs from its record's typical beat.

One beat's shape cannot show that it came early, or that it is unusual for this person. No label is used.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Mask

FEATURE_NAMES = ("rr_before", "rr_after")


def interval_features(peak_seconds: NDArray[np.float64]) -> Floats:
    """Return each beat's `FEATURE_NAMES`, given the times of all the beats of an unbroken stretch."""
    intervals = np.log(np.maximum(np.diff(peak_seconds), 1e-3))
    return np.column_stack([np.r_[np.nan, intervals], np.r_[intervals, np.nan]])[: len(peak_seconds)].astype(np.float32)


def with_typical_beat(x: Floats, is_valid: Mask) -> Floats:
    """Return beats x length x leads with a further channel for each lead: the beat less the typical one."""
    typical = np.median(x[is_valid], axis=0) if is_valid.any() else np.float32(0)
    return np.concatenate([x, x - typical], axis=2)


def channel_names(leads: Sequence[str]) -> tuple[str, ...]:
    """Return the names of the channels that `with_typical_beat` gives."""
    return (*leads, *(f"{lead} less typical" for lead in leads))
