"""Fills gaps, and ends each row at its last sample. NaN marks a gap, and may pad a short row."""

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices, Mask
from nas1d.bench.data.signals import Signals
from nas1d.strategies.core.errors import InputError


def fill_channel(samples: Floats) -> Floats:
    """Draw a line across each gap in one channel, and repeat the nearest sample at either end."""
    gaps, known = np.flatnonzero(np.isnan(samples)), np.flatnonzero(~np.isnan(samples))
    filled = samples.copy()
    filled[gaps] = np.interp(gaps, known, samples[known]) if len(known) else 0
    return filled


def filled_signals(signals: Signals, allow_empty: bool = False) -> tuple[Signals, list[str]]:
    """Return the signals without padding or gaps, and notes on them.

    With `allow_empty`, a channel that has no value at all becomes flat, unless that is so of every one.
    """
    lows, highs, _, _ = signals.summary
    unfinished = np.flatnonzero(~(np.isfinite(lows) & np.isfinite(highs)).all(axis=1))
    lengths, gaps = _lengths_and_gaps(signals, unfinished, allow_empty)
    notes = []
    if lengths.min() < lengths.max():
        notes.append(f"Lengths run from {lengths.min():,} to {lengths.max():,}.")
    if gaps.any():
        notes.append(f"Missing samples were interpolated: {gaps.sum():,}, in {np.count_nonzero(gaps):,} of the rows.")
    if len(unfinished):
        rows = [signals.row(index)[:length] for index, length in enumerate(lengths.tolist())]
        signals = Signals(np.concatenate(rows), lengths)
        for index in np.flatnonzero(gaps).tolist():
            row = signals.row(index)
            for channel in np.flatnonzero(np.isnan(row).any(axis=0)):
                row[:, channel] = fill_channel(row[:, channel])
    return signals, notes


def _lengths_and_gaps(signals: Signals, unfinished: Indices, allow_empty: bool) -> tuple[Indices, Indices]:
    """Return each row's length up to the last value of any channel, and how many values it lacks before there."""
    lengths, gaps = signals.lengths.copy(), np.zeros(len(signals), np.int64)
    is_infinite, is_empty = np.zeros(len(signals), bool), np.zeros((len(signals), signals.channels), bool)
    for places, block in signals.blocks(unfinished):
        rows, known = unfinished[places], np.ascontiguousarray(~np.isnan(block).transpose(0, 2, 1))
        is_infinite[rows], is_empty[rows] = np.isinf(block).any(axis=(1, 2)), ~known.any(axis=2)
        has_value = np.asarray(known.any(axis=1))
        has_value[:, 0] = True  # an empty row keeps one sample
        lengths[rows] -= has_value[:, ::-1].argmax(axis=1)
        gaps[rows] = lengths[rows] * signals.channels - [np.count_nonzero(row) for row in known]
    _refuse(is_infinite, "an infinite value")
    if is_empty.all() or not allow_empty:
        _refuse(np.asarray(is_empty.any(axis=1)), "a channel with no value at all")
    return lengths, gaps


def _refuse(rows: Mask, fault: str) -> None:
    if rows.any():
        raise InputError(
            f"x has {fault} in {rows.sum():,} of its rows, first in row {rows.argmax()} (counting from 0); "
            "drop or fix those rows"
        )
