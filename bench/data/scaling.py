"""Fits the scaling of signals, of side features and of a regression's labels, on training rows."""

import math
from dataclasses import dataclass

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.row_summary import summarise
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.wild_cells import SIGNAL_MARGIN, tame_range

# A network sees only a few features, so one that lay far out would decide its output alone.
FEATURE_LIMIT = 5.0


@dataclass(frozen=True)
class Scaling:
    """Gives each channel zero mean and unit variance, as `x * scale + offset`, with wild cells clipped to `limit`."""

    scale: Floats
    offset: Floats
    limit: float = math.inf  # on either side of zero, after scaling

    @classmethod
    def fit(cls, x: Floats | Signals, rows: Indices, margin: float = SIGNAL_MARGIN) -> "Scaling":
        """Fit on the samples of these rows, in the precision of `x`."""
        signals = Signals.in_own_precision(x)
        bounds = tame_range(signals, rows, margin)
        lows, highs, means, squares = signals.summary.take(rows)
        # Only the rows with wild cells are read again.
        wild = np.flatnonzero(((lows < bounds[0]) | (highs > bounds[1])).any(axis=1))
        for places, block in signals.blocks(rows[wild]):
            _, _, means[wild[places]], squares[wild[places]] = summarise(block.clip(*bounds))
        lengths = signals.lengths[rows, None]
        mean = (lengths * means).sum(axis=0) / lengths.sum()
        variance = (squares + lengths * np.square(means - mean)).sum(axis=0) / lengths.sum()
        deviation = np.sqrt(variance)
        scale = 1 / np.where(deviation > 1e-30, deviation, 1)
        limit = max(margin, float(np.abs((bounds - mean) * scale).max()))
        dtype = signals.samples.dtype
        return cls(scale.astype(dtype), (-mean * scale).astype(dtype), limit)

    @classmethod
    def fit_features(cls, features: Floats) -> "Scaling":
        """Fit on the known values of rows x k features. One that never varies teaches nothing, and becomes 0."""
        scale, offset = np.zeros((2, features.shape[1]), np.float32)
        for index, column in enumerate(features.T):
            known = column[~np.isnan(column)]
            if len(known) and known.min() < known.max():
                fitted = cls.fit(known[:, None, None], np.arange(len(known)))
                scale[index], offset[index] = fitted.scale[0], fitted.offset[0]
        return cls(scale, offset, FEATURE_LIMIT)

    def inverse(self) -> "Scaling":
        """Return the scaling back to the data's own unit, which clips nothing."""
        return Scaling(np.reciprocal(self.scale), -self.offset / self.scale)

    def apply(self, x: Floats) -> Floats:
        """Return a scaled copy."""
        # A wild cell may overflow, and is then clipped like any other.
        with np.errstate(over="ignore"):
            scaled = x * self.scale
        scaled += self.offset
        return np.clip(scaled, -self.limit, self.limit, out=scaled)
