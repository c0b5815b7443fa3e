"""Holds what a network is given for each row, as opposed to its target."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, row_digests
from nas1d.bench.data.mapped_signals import MappedSignals
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.data.splitting.chains import Chains
from nas1d.bench.data.splitting.overlaps import find_chains


class Inputs:
    """Holds each row's signal and its true length. The values never change, but they can move to a shared file.

    `lengths` counts each row's samples before its padding, in its shortest channel.
    """

    def __init__(self, signals: Floats | MappedSignals, lengths: Indices | None = None) -> None:
        self._storage = signals
        self.lengths = np.full(len(self), self.longest) if lengths is None else lengths

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.signals)

    @property
    def signals(self) -> Floats:
        """Return the padded signals as rows x length x channels, without copying them."""
        return self._storage.array if isinstance(self._storage, MappedSignals) else self._storage

    @property
    def samples(self) -> Floats:
        """Return all the rows end to end, as samples x channels, without copying them."""
        return self.signals.reshape(-1, self.channels)

    @property
    def starts(self) -> Indices:
        """Return where each row starts in `samples`."""
        return np.arange(len(self)) * self.longest

    @property
    def longest(self) -> int:
        """Return the length of the data set's longest row. Rows that were taken from it keep this value."""
        return int(self.signals.shape[1])

    @property
    def channels(self) -> int:
        """Return the number of channels."""
        return int(self.signals.shape[2])

    @property
    def nbytes(self) -> int:
        """Return the bytes that one copy takes on a device."""
        return self.signals.nbytes

    @property
    def shortest(self) -> int | None:
        """Return the length of the shortest row, or None if no row is padded."""
        return int(self.lengths.min()) if self.lengths.min() < self.longest else None

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Return a hash of each row, which is the same for identical rows."""
        return row_digests(self.signals)

    @cached_property
    def chains(self) -> Chains:
        """Return which rows share samples."""
        return find_chains(self.signals)

    def batch(self, rows: Indices) -> Floats:
        """Return a copy of a few rows, unscaled, as a saved model takes them."""
        return self._storage.read(rows) if isinstance(self._storage, MappedSignals) else self._storage[rows]

    def row(self, index: int) -> Floats:
        """Return one row at its true length, as length x channels."""
        return np.asarray(self.signals[index, : self.lengths[index]])

    def take(self, rows: Indices) -> "Inputs":
        """Return these rows in a shared file in memory, through which no other row can be reached."""
        if isinstance(self._storage, MappedSignals):
            signals = self._storage.take(rows)
        else:
            signals = MappedSignals.write(self.batch, rows, self.signals.shape[1:])
        return Inputs(signals, lengths=self.lengths[rows])

    def fit_scaling(self, rows: Indices) -> Scaling:
        """Return the scaling that these training rows give."""
        return Scaling.fit(self.signals, rows)

    def move_to_file(self, folder: Path | None = None) -> None:
        """Move the signals to a shared file on the disk of `folder`, or else in memory, unless they are in one."""
        if not isinstance(self._storage, MappedSignals):
            self._storage = MappedSignals.write(self.batch, np.arange(len(self)), self.signals.shape[1:], folder)
