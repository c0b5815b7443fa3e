"""Holds what a network is given for each row, as opposed to its target."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.digests import hashed_length, row_digests
from nas1d.bench.data.mapped_signals import MappedSamples
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.splitting.chains import Chains
from nas1d.bench.data.splitting.overlaps import find_chains


class Inputs(Signals):
    """Holds signals that have no gaps. The values never change, but they can move to a shared file.

    `longest` is the length of the data set's longest row. Rows that were taken from it keep that value.
    `features` are rows x k side features, unscaled and with NaN for a gap, or None.
    """

    def __init__(self, x: Floats | Signals, longest: int | None = None, features: Floats | None = None) -> None:
        signals = Signals.of(x)
        super().__init__(signals.samples, signals.lengths)
        self.longest = longest or signals.longest
        self.features = features
        self._summary = signals._summary
        self._mapped: MappedSamples | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the samples if the shared file has them."""
        return vars(self) | {"samples": None} if self._mapped else vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Read the samples from this process's own mapping of the shared file, if there is one."""
        vars(self).update(state)
        if self._mapped:
            self.samples = self._mapped.array

    @property
    def signals(self) -> Floats:
        """Return all rows as rows x `longest` x channels. Unless they are all that long, this is a padded copy."""
        return self.as_arrays()["x"] if self.is_rectangular else self.batch(np.arange(len(self)))

    @property
    def nbytes(self) -> int:
        """Return the bytes that one copy takes on a device."""
        return self.samples.nbytes + (0 if self.features is None else self.features.nbytes)

    @property
    def shortest(self) -> int | None:
        """Return the length of the shortest row, or None if all are as long as `longest`."""
        return None if self.is_rectangular else int(self.lengths.min())

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """Return a hash of each row, which is the same for identical rows."""
        return row_digests(self, hashed_length(self))

    @cached_property
    def chains(self) -> Chains:
        """Return which rows share samples."""
        return find_chains(self)

    def padded(self, rows: Indices, length: int) -> Floats:
        """Return a padded copy of these rows, and let go of the file's pages, so that a pass does not hold them all."""
        copy = super().padded(rows, length)
        if self._mapped:
            self._mapped.release()
        return copy

    def batch(self, rows: Indices) -> Floats:
        """Return a copy of a few rows, unscaled and padded to `longest`, as a model of whole rows takes them."""
        return self.padded(rows, self.longest)

    def take(self, rows: Indices) -> "Inputs":
        """Return these rows in a shared file in memory, through which no other row can be reached."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        if self._mapped:
            mapped = self._mapped.take(starts, lengths)
        else:
            mapped = MappedSamples.write(self.samples, starts, lengths)
        taken = Inputs(
            Signals(mapped.array, lengths), self.longest, None if self.features is None else self.features[rows]
        )
        taken._mapped, taken._summary = mapped, self._summary and self._summary.take(rows)
        return taken

    def fit_scaling(self, rows: Indices) -> Scaling:
        """Return the scaling that the true samples of these training rows give."""
        return Scaling.fit(self, rows)

    def fit_feature_scaling(self, rows: Indices) -> Scaling | None:
        """Return the scaling that the features of these training rows give, if there are any."""
        return None if self.features is None else Scaling.fit_features(self.features[rows])

    def move_to_file(self, folder: Path | None = None) -> None:
        """Move the samples to a shared file on the disk of `folder`, or else in memory, unless they are in one."""
        if not self._mapped:
            self._mapped = MappedSamples.write(self.samples, self.starts, self.lengths, folder)
            self.samples = self._mapped.array
