"""Frozen random dilated kernels under a ridge head, after MiniRocket (Dempster et al. 2021), in stock layers.

A feature is the share of positions at which a kernel's output is over a threshold. A steep, clipped ReLU stands in for
the comparison, and the thresholds are random quantiles of the outputs on training rows.
"""

from collections.abc import Iterator

import keras
import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.search_rows import Scaling
from nas1d.bench.training.backend import backend
from nas1d.bench.training.checkpoint import State
from nas1d.bench.training.learner import FoldData
from nas1d.bench.training.model import build_model, layers_with_weights
from nas1d.bench.training.ridge import fit_head
from nas1d.bench.training.weights import Weights, stock_arrays
from nas1d.strategies.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Block, Blueprint

_EXAMPLE_ROWS = 32
_MOST_CHANNELS = 9
_RAMP = 0.1  # the width of the ReLU's slope, in standard deviations of the kernel's output
_CEILING = 6.0


class FrozenLearner:
    """Has what the loop uses of a `Learner`. Its one epoch is the whole fit."""

    def __init__(self, blueprint: Blueprint, data: FoldData, state: State, seed: int) -> None:
        self._blueprint, self._data, self._state = blueprint, data, state
        self._rng = np.random.default_rng(derive_seed(seed, "kernels"))
        self._arrays = stock_arrays(blueprint, state.weights)  # views into the state
        channels = blueprint.shape.channels
        model = build_model(blueprint, Scaling(np.ones(channels, np.float32), np.zeros(channels, np.float32)))
        *self._convolutions, head = layers_with_weights(model)
        self._inputs = keras.Model(model.input, self._convolutions[0].input)
        self._features = keras.Model(model.input, head.input)
        self._load()

    def weights(self) -> Weights:
        return self._state.weights

    def state(self) -> State:
        return self._state

    def train(self, order: Indices, epoch: int) -> Iterator[tuple[int, float]]:
        examples = np.asarray(self._inputs(self._rows(order[:_EXAMPLE_ROWS])))
        for index, branch in enumerate(self._blueprint.blocks[0].branches):
            self._arrays[2 * index][...], self._arrays[2 * index + 1][...] = self._draw(branch, examples)
        self._load()
        batches = []
        for batch in self._batches(order):
            batches.append(batch)
            yield 0, 0.0
        targets = np.asarray(self._data.y)[order]
        self._arrays[-2][...], self._arrays[-1][...], loss = fit_head(
            np.concatenate(batches), targets, self._blueprint.shape.outputs
        )
        yield len(order), loss

    def logits(self, rows: Indices) -> Iterator[Floats]:
        return (batch @ self._arrays[-2] + self._arrays[-1] for batch in self._batches(rows))

    def _load(self) -> None:
        for index, layer in enumerate(self._convolutions):
            layer.set_weights(self._arrays[2 * index : 2 * index + 2])

    def _rows(self, rows: Indices) -> Floats:
        return np.asarray(backend.take_rows(self._data.x, rows))[:, 0]

    def _batches(self, rows: Indices) -> Iterator[Floats]:
        size = self._blueprint.recipe.batch_size
        return (np.asarray(self._features(self._rows(batch))) for batch in np.split(rows, range(size, len(rows), size)))

    def _draw(self, branch: Block, examples: Floats) -> tuple[Floats, Floats]:
        rng, taps, width = self._rng, branch.kernel or 1, branch.width
        # A third of the taps stand against the rest, on a few of the channels.
        pattern = (rng.random((taps, 1, width)).argsort(axis=0) < taps // 3).astype(np.float32)
        counts = 2 ** rng.uniform(0, np.log2(min(branch.inputs, _MOST_CHANNELS) + 1), width)
        kernel = (pattern - pattern.mean(axis=0)) * (rng.random((branch.inputs, width)).argsort(axis=0) < counts // 1)
        outputs = np.asarray(
            keras.ops.conv(examples, kernel.astype(np.float32), 1, branch.padding, dilation_rate=branch.dilation)
        )
        own = np.sort(outputs[rng.integers(len(examples), size=width), :, np.arange(width)], axis=1)
        thresholds = own[np.arange(width), rng.integers(own.shape[1], size=width)]
        gains = _CEILING / (_RAMP * np.maximum(outputs.std(axis=(0, 1)), 1e-3))
        return kernel * gains, _CEILING / 2 - thresholds * gains
