"""Slides a windowed model along a run of signal, and computes each window once.

The saved model pools its windows over all that it is given. So its networks are taken out of it, and their logits are
pooled here, over each stretch, as `bench/models/windows.py` pools them over a row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import asdict

from nas1d.bench.annotation.framing import row_starts, rows_at
from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.inference.batches import traced
from nas1d.bench.inference.model import Model
from nas1d.strategies.spaces.blueprint import MAX_SHARES, Windows

_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class _Network:
    """Holds one of a model's networks, which turns raw windows into logits."""

    predict: Callable[[Floats], Any]
    windows: Windows
    max_share: float

    def pooled_logits(self, samples: Floats, offset: int, starts: Indices, length: int) -> Floats:
        """Return the logits of each stretch, from the windows that lie in it to within half a hop."""
        span, hop = self.windows.span, self.windows.hop
        window_starts = row_starts(len(samples), span, hop, offset)
        if len(samples) < span:
            samples = np.resize(samples, (span, samples.shape[1]))  # it repeats from its start, as in training
        batches = np.array_split(
            window_starts, -(-len(window_starts) // max(1, _VALUES_AT_ONCE // samples[:span].size))
        )
        logits = np.concatenate([np.asarray(self.predict(rows_at(samples, batch, span))) for batch in batches])
        firsts = window_starts.searchsorted(starts - hop / 2)
        ends = window_starts.searchsorted(starts + length - span + hop / 2, "right")
        totals = np.cumsum(np.pad(logits, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
        mean = (totals[ends] - totals[firsts]) / (ends - firsts)[:, None]
        highest = np.maximum.reduceat(np.pad(logits, ((0, 1), (0, 0))), np.column_stack([firsts, ends]).ravel())[::2]
        return np.asarray(mean * (1 - self.max_share) + highest * self.max_share, np.float32)


class WindowNetworks:
    """Gives the probabilities of overlapping stretches, as the model would give them for each by itself."""

    def __init__(self, model: Model, networks: list[_Network]) -> None:
        self._model = model
        self._networks = networks
        self.hop = min(network.windows.hop for network in networks)

    @classmethod
    def of(cls, model: Model, length: int) -> "WindowNetworks | None":
        """Return a model's networks, or None unless each sees only signal, in windows that fit in `length`."""
        poolings = [trial.config.get("window/pool") for trial in model.metadata.trials]
        if not model.any_length or None in poolings or len(model.keras_model.inputs) > 1:
            return None
        # The model has loaded Keras by now.
        import keras

        averages = [layer for layer in model.keras_model.layers if isinstance(layer, keras.layers.Average)]
        # Keras lists parallel layers as it likes, but the average's inputs are in the trials' order.
        members = [tensor._keras_history.operation for tensor in averages[0].input] if averages else [model.keras_model]
        networks = []
        for member, pooling in zip(members, poolings, strict=True):
            first = next(layer for layer in member.layers if isinstance(layer, keras.layers.Rescaling))
            last = max((layer for layer in member.layers if layer.weights), key=lambda layer: layer.name)
            if (span := first.input.shape[1]) > length:
                return None
            predict = traced(keras.Model(first.input, last.output))
            networks.append(_Network(predict, Windows(span), MAX_SHARES[str(pooling)]))
        return cls(model, networks)

    def probabilities(self, samples: Floats, offset: int, starts: Indices, length: int) -> Floats:
        """Return the probabilities of the stretches that begin at `starts`. `offset` is as in `row_starts`."""
        import keras

        from nas1d.bench.inference.calibration import Calibration

        task, calibration = self._model.task, self._model.metadata.calibration
        logits = [network.pooled_logits(samples, offset, starts, length) for network in self._networks]
        outputs = np.mean([np.asarray(task.output_layer(keras, each, scaling=None)) for each in logits], axis=0)
        if calibration:
            outputs = task.calibration_layers(keras, outputs, Calibration(**asdict(calibration)))
        return np.asarray(outputs)
