"""Finds wild cells: a few values that lie far outside all the others, such as a sentinel or a slip of the keyboard."""

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Mask
from nas1d.bench.data.signals import Signals

# How many widths of the usual range a value may lie outside it. Labels often have a long tail that matters.
SIGNAL_MARGIN = 10
LABEL_MARGIN = 100
# The usual range holds the extremes of this share of the rows. The next is tried if too much lies outside.
_USUAL_SHARES = (0.75, 0.9, 0.99, 1.0)
_FEW_VALUES, _FEW_CELLS_SHARE = 10, 0.001
_FEW_ROWS, _FEW_ROWS_SHARE = 3, 0.01


def tame_range(signals: Signals, rows: Indices, margin: float) -> NDArray[np.float64]:
    """Return the lowest and the highest value that is not wild, as 2 x channels, judged by these rows."""
    bounds = np.empty((2, signals.channels))
    for channel in range(signals.channels):
        lows, highs = signals.summary.lows[rows, channel], signals.summary.highs[rows, channel]
        for share in _USUAL_SHARES:
            low, high = np.quantile(lows, 1 - share, method="higher"), np.quantile(highs, share, method="lower")
            bounds[:, channel] = low - margin * (high - low), high + margin * (high - low)
            outside = rows[(lows < bounds[0, channel]) | (highs > bounds[1, channel])]
            few_rows = len(outside) <= max(_FEW_ROWS, _FEW_ROWS_SHARE * len(rows))
            if high > low and (few_rows or _are_few_cells(signals, rows, outside, channel, bounds[:, channel])):
                break
    return bounds


def wild_rows(signals: Signals, margin: float) -> tuple[Indices, NDArray[np.float64]]:
    """Return the rows that have a wild cell, and the range outside which those cells lie."""
    bounds = tame_range(signals, np.arange(len(signals)), margin)
    lows, highs, _, _ = signals.summary
    return np.flatnonzero(((lows < bounds[0]) | (highs > bounds[1])).any(axis=1)), bounds


def wild_cells(x: Floats | Signals, margin: float) -> Indices:
    """Return the row, the sample and the channel of each wild cell, in that order."""
    signals = Signals.in_own_precision(x)
    rows, bounds = wild_rows(signals, margin)
    found = [np.empty((0, 3), np.int64)]
    for places, block in signals.blocks(rows):
        cells = np.argwhere(_are_outside(block, *bounds))
        cells[:, 0] = rows[places[cells[:, 0]]]
        found.append(cells)
    cells = np.concatenate(found)
    return cells[np.argsort(cells[:, 0], kind="stable")]


def _are_few_cells(
    signals: Signals, rows: Indices, outside: Indices, channel: int, bounds: NDArray[np.float64]
) -> bool:
    """Return whether few of the rows' cells lie outside a channel's bounds. `outside` are the rows that have any."""
    columns = (block[:, :, channel] for _, block in signals.blocks(outside))
    values = np.concatenate([column[_are_outside(column, *bounds)] for column in columns])
    # A sentinel may fill many cells, but with one value.
    return bool(len(values) <= _FEW_CELLS_SHARE * signals.lengths[rows].sum() or len(np.unique(values)) <= _FEW_VALUES)


def _are_outside(values: Floats, low: NDArray[np.float64], high: NDArray[np.float64]) -> Mask:
    return (values < low) | (values > high)
