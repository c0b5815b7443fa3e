"""Plans, on the host, which stretches of the rows a windowed network trains and is validated on."""

from typing import NamedTuple

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.training.step.types import Crops
from nas1d.strategies.spaces.blueprint import MAX_SHARES, Windows

_MAX_WANDER_RADIANS = 8.0  # over a whole crop


class RowExtents(NamedTuple):
    """Holds where each row starts among all the samples, and its length without padding."""

    starts: Indices
    lengths: Indices

    def places(self, rows: Indices, offsets: Indices) -> Indices:
        """Return what `DeviceInputs.windows` needs to find the stretches that begin at these offsets in these rows."""
        return np.stack([self.starts[rows], self.lengths[rows], offsets, rows], axis=-1)


def random_crops(
    extents: RowExtents, rows: Indices, windows: Windows, channels: int, rng: np.random.Generator
) -> Crops:
    """Draw a crop and its augmentation for each row in a table of batches."""
    offsets = rng.integers(np.maximum(extents.lengths[rows] - windows.span, 0), endpoint=True)
    augmentation, each_crop, each_channel = windows.augmentation, (*rows.shape, 1, 1, 1), (*rows.shape, 1, 1, channels)
    gains = np.exp(augmentation.gain * rng.standard_normal(each_channel, np.float32))
    gains *= np.where(rng.random(each_crop) < augmentation.inversion, -1, 1)
    is_dropped = rng.random(each_channel) < augmentation.channel_dropout
    gains *= ~is_dropped | is_dropped.all(axis=-1, keepdims=True)
    return Crops(
        places=extents.places(rows, offsets),
        gains=gains,
        wander_sizes=augmentation.wander * rng.standard_normal(each_channel, np.float32),
        wander_speeds=_MAX_WANDER_RADIANS * rng.random(each_crop, np.float32),
        wander_phases=2 * np.pi * rng.random(each_crop, np.float32),
    )


class CoveringWindows:
    """Holds the overlapping windows that cover some rows. A row's last window ends where the row does."""

    def __init__(self, extents: RowExtents, rows: Indices, windows: Windows) -> None:
        self._poolings = windows.poolings
        self._counts = windows.count(extents.lengths[rows])
        self._firsts = np.cumsum(self._counts) - self._counts
        owners = np.repeat(rows, self._counts)
        numbers = np.arange(len(owners)) - np.repeat(self._firsts, self._counts)
        offsets = np.minimum(numbers * windows.hop, np.maximum(extents.lengths[owners] - windows.span, 0))
        self.places = extents.places(owners, offsets)

    def pool(self, logits: Floats) -> dict[str | None, Floats]:
        """Return each row's logits by each of the poolings, given each window's."""
        mean = np.add.reduceat(logits, self._firsts) / self._counts[:, None]
        highest = np.maximum.reduceat(logits, self._firsts)
        return {name: (mean + MAX_SHARES[name] * (highest - mean)).astype(np.float32) for name in self._poolings}
