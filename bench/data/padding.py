"""Finds where rows really end, for those that were padded before they were saved."""

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.inputs import Inputs


def unpadded_lengths(inputs: Inputs, rows: Indices) -> Indices:
    """Return each row's length without its final zeros, and then without the repeats of its last sample.

    A saved model finds the same lengths by itself, in `bench/models/windows.py`.
    """
    lengths, starts = inputs.lengths[rows], inputs.starts[rows]
    last, before = inputs.samples[starts + lengths - 1], inputs.samples[starts + np.maximum(lengths - 2, 0)]
    for index in np.flatnonzero((last == 0).all(axis=1) | (last == before).all(axis=1)):
        lengths[index] = _unpadded_length(inputs.row(rows[index]))
    return lengths


def _unpadded_length(row: Floats) -> int:
    row = row[: np.flatnonzero(row.any(axis=1)).max(initial=0) + 1]
    changes = np.flatnonzero((row[1:] != row[:-1]).any(axis=1)) + 1
    return int(changes.max(initial=0)) + 1
