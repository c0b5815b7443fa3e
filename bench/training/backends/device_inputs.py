"""Holds the rows on the device, unscaled, and scales each batch as it is taken.

Every fold has a scaling of its own. Scaling by the batch lets all folds, and on a CPU all trainers, read one copy.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.step.types import Tensor

_MAX_FLOAT = float(np.finfo(np.float32).max)


def signals_on_device(inputs: Inputs) -> Tensor:
    """Return all rows end to end, as samples x channels. A GPU gets a copy, and a CPU reads the shared file."""
    return backend.share_with_device(inputs.samples)


class DeviceInputs(NamedTuple):
    """Holds the tensors from which a program makes a batch of one fold's inputs."""

    samples: Tensor
    starts: Tensor  # of each row among the samples
    lengths: Tensor
    scale: Tensor
    offset: Tensor
    low: Tensor
    high: Tensor
    features: Tensor | None = None  # already scaled, and with their gaps filled

    @classmethod
    def of(
        cls, inputs: Inputs, samples: Tensor, scaling: Scaling, feature_scaling: Scaling | None = None
    ) -> "DeviceInputs":
        """Put a fold's scaling on the device, beside the result of `signals_on_device`."""
        features = None
        if inputs.features is not None and feature_scaling:
            features = backend.to_device(np.nan_to_num(feature_scaling.apply(inputs.features)))
        # Broadcasting a whole row is several times as fast as broadcasting a few channels.
        repeats = (inputs.longest, 1)
        return cls(
            samples=samples,
            starts=backend.to_device(inputs.starts),
            lengths=backend.to_device(inputs.lengths),
            scale=backend.to_device(np.tile(scaling.scale, repeats)),
            offset=backend.to_device(np.tile(scaling.offset, repeats)),
            low=backend.to_device(np.float32(-scaling.limit)),
            high=backend.to_device(np.float32(scaling.limit)),
            features=features,
        )

    def batch(self, rows: Tensor) -> Tensor:
        """Return these rows, scaled, as rows x 1 x length x channels. A short one repeats its last sample."""
        length, channels = self.scale.shape
        if self.samples.shape[0] == self.starts.shape[0] * length:
            return self._scaled(backend.take_rows(ops.reshape(self.samples, (-1, 1, length, channels)), rows))
        starts, lengths = (backend.take_rows(column, rows)[:, None, None] for column in (self.starts, self.lengths))
        steps = ops.minimum(ops.arange(length, dtype=lengths.dtype), lengths - 1)
        return self._scaled(backend.take_rows(self.samples, starts + steps))

    def windows(self, places: Tensor, span: int) -> Tensor:
        """Return the stretches at these places, scaled, as windows x span x channels. A shorter row repeats."""
        starts, lengths, offsets, _ = ops.split(places, 4, axis=1)
        steps = (offsets + ops.arange(span, dtype=offsets.dtype)) % lengths
        return self._scaled(backend.take_rows(self.samples, starts + steps))

    def features_of(self, rows: Tensor) -> Tensor | None:
        """Return these rows' scaled features, if there are any."""
        return None if self.features is None else backend.take_rows(self.features, rows)

    def _scaled(self, x: Tensor) -> Tensor:
        """Return the values that `Scaling.apply` gives."""
        length = x.shape[-2]
        scaled = x * self.scale[:length]
        if backend.is_for_xla():
            # XLA would fuse the product and the sum, and round once where NumPy rounds twice.
            scaled = ops.minimum(scaled, _MAX_FLOAT)
        return ops.maximum(ops.minimum(scaled + self.offset[:length], self.high), self.low)
