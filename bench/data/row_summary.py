"""Sums up each row once, so that checks and scalings of any rows need not read their samples again."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Indices


class RowSummary(NamedTuple):
    """Holds four numbers for each row and channel. A NaN or an infinity among the samples shows in the extremes."""

    lows: NDArray[np.float64]
    highs: NDArray[np.float64]
    means: NDArray[np.float64]
    squares: NDArray[np.float64]  # the sum of the squared distances from the mean

    def take(self, rows: Indices) -> "RowSummary":
        """Return the summary of these rows alone."""
        return RowSummary(*(column[rows] for column in self))


def summarise(block: NDArray[Any]) -> NDArray[np.float64]:
    """Return the numbers of a `RowSummary` for rows x length x channels, as 4 x rows x channels."""
    # NumPy reduces the last axis many times as fast as a middle one.
    values = block.transpose(0, 2, 1).astype(np.float64, order="C")
    with np.errstate(invalid="ignore", over="ignore"):
        lows, highs, means = values.min(axis=2), values.max(axis=2), values.mean(axis=2)
        values -= means[:, :, None]
        return np.stack([lows, highs, means, np.einsum("rcs,rcs->rc", values, values)])
