"""Hashes signals. Studies and models store these hashes, so they must never change.

They cover each row as a model of whole rows takes it, padded to the longest. Rows whose padding would go over the
limit on values are hashed at their true lengths, so that one very long record costs no more than its samples.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import MAX_VALUES, digest, in_pieces
from nas1d.bench.data.signals import Signals


def hashed_length(signals: Signals) -> int:
    """Return the length to which a data set's rows are padded for hashing, or 0 if they are not."""
    return signals.longest if len(signals) * signals.longest * signals.channels <= MAX_VALUES else 0


def row_digests(signals: Signals, length: int) -> NDArray[np.uint64]:
    """Return a hash of each row, padded to `length` if it is shorter."""
    digests = np.empty(len(signals), np.uint64)
    for rows, block in signals.blocks(np.arange(len(signals)), np.maximum(signals.lengths, length)):
        block += 0  # makes -0.0 and 0.0 alike
        digests[rows] = [digest(row.data) for row in block]
    return digests


def hash_of_all(signals: Signals) -> "hashlib._Hash":
    """Return a hash of the shape and of every row in order, to which more can be added."""
    hashed = hashlib.sha256(repr((len(signals), signals.longest, signals.channels)).encode())
    if signals.is_rectangular:
        hashed.update(signals.samples.data)
    elif length := hashed_length(signals):
        for rows in in_pieces(np.arange(len(signals)), length * signals.channels):
            hashed.update(signals.padded(rows, length).data)
    else:
        hashed.update(signals.lengths.astype("<i8").data)
        hashed.update(signals.samples.data)
    return hashed
