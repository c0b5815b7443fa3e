"""Stacks signals that are held as lists, one list for each row and channel."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from nas1d.bench.data.arrays import require_within_limit
from nas1d.bench.data.readers.tabular.sheet import parse_numbers
from nas1d.bench.data.signals import Signals
from nas1d.strategies.core.errors import InputError


def stack_lists(channels: Sequence[pl.Series], make_error: Callable[[int, int, str], InputError]) -> Signals:
    """Return the rows, each as long as its longest channel. NaN pads the other channels.

    `make_error` takes a row, a channel and a problem, and returns an error that points at that place in the file.
    """
    lengths = [channel.list.len().fill_null(0).to_numpy() for channel in channels]
    longest_channels = np.max(lengths, axis=0).astype(np.int64)
    shape = (int(longest_channels.sum()), len(channels))
    require_within_limit(shape)
    signals = Signals(np.full(shape, np.nan, np.float32), longest_channels)
    for index, (channel, row_lengths) in enumerate(zip(channels, lengths, strict=True)):
        cells = channel.filter(row_lengths > 0).explode()
        if cells.dtype == pl.String:
            values, not_numbers = parse_numbers(cells)
            bad = values.is_infinite().fill_null(False) | not_numbers
        else:
            values = cells.cast(pl.Float32)
            bad = values.is_infinite().fill_null(False)
        if bad.any():
            position = int(bad.arg_true()[0])
            problem = f"{str(cells[position])[:40]!r} is not a finite number; correct it, or write NaN for a gap"
            raise make_error(int(np.cumsum(row_lengths).searchsorted(position, "right")), index, problem)
        numbers = values.to_numpy()
        # Each row has a stretch of values, and then one of padding.
        stretches = np.stack([row_lengths, longest_channels - row_lengths], axis=1).ravel()
        signals.samples[np.tile([True, False], len(signals)).repeat(stretches), index] = numbers
        missing_before = np.flatnonzero(np.isnan(numbers)).searchsorted(np.cumsum(row_lengths, dtype=np.int64))
        empty = np.diff(missing_before, prepend=0) == row_lengths
        if empty.any():
            raise make_error(int(empty.argmax()), index, "the signal is empty; delete the row")
    return signals
