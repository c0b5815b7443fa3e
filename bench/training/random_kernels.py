"""Fits a ridge head on random dilated kernels, after MiniRocket (Dempster et al. 2021), in stock layers.

A feature is the share of positions at which a kernel's output is over a threshold. A steep, clipped ReLU stands in for
the comparison, and the thresholds are random quantiles of the outputs on training rows.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import keras
import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.models.keras_model import build_model, layers_with_weights
from nas1d.bench.models.weights import Weights, stock_arrays
from nas1d.bench.training.checkpoint import State
from nas1d.bench.training.fold_data import FoldData, batches_on_device
from nas1d.bench.training.ridge import fit_head
from nas1d.bench.training.step.types import Tensor
from nas1d.strategies.core.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Block, Blueprint

_EXAMPLE_ROWS = 32
_MAX_CHANNELS = 9
_RAMP = 0.1  # the width of the ReLU's slope, in standard deviations of the kernel's output
_CEILING = 6.0


class RandomKernelLearner:
    """Stands in for a `Learner` in the training loop. Its one epoch is the whole fit."""

    def __init__(self, blueprint: Blueprint, data: FoldData, state: State, seed: int) -> None:
        self._blueprint, self._data, self._state = blueprint, data, state
        self._batch_size = data.training_batch_size(blueprint.training)
        self._rng = np.random.default_rng(derive_seed(seed, "kernels"))
        self._arrays = stock_arrays(blueprint, state.weights)  # views into the state
        channels = blueprint.shape.channels
        no_scaling = Scaling(np.ones(channels, np.float32), np.zeros(channels, np.float32))
        kernels, last = blueprint.blocks
        signal_only = replace(
            blueprint, shape=replace(blueprint.shape, features=0), blocks=(kernels, Block(kernels.width, last.width))
        )
        model = build_model(signal_only, no_scaling, data.target_scaling)
        *self._convolutions, head = layers_with_weights(model)
        self._inputs = keras.Model(model.input, self._convolutions[0].input)
        self._features = keras.Model(model.input, head.input)
        self._load()

    def compile_with_xla(self) -> None:
        """Do nothing, since one pass over the rows would not repay it."""

    def end_schedule_after(self, epochs: int) -> None:
        """Do nothing, since a ridge fit has no learning rate."""

    def snapshot(self) -> Callable[[], Weights]:
        """Return a function that gives the weights."""
        return lambda: self._state.weights

    def state(self) -> State:
        """Return the weights, as the state of a trial."""
        return self._state

    def train(self, order: Indices, epoch: int) -> Iterator[tuple[int, float]]:
        """Draw the kernels and fit the head. Yield 0 rows for each batch, and at the end all rows with the loss."""
        examples = np.asarray(self._inputs(self._signals(order[:_EXAMPLE_ROWS])))
        for index, branch in enumerate(self._blueprint.blocks[0].branches):
            self._arrays[2 * index][...], self._arrays[2 * index + 1][...] = self._draw(branch, examples)
        self._load()
        batches = []
        for batch in self._batch_features(batches_on_device(order, self._batch_size)):
            batches.append(batch)
            yield 0, 0.0
        targets, shape = self._data.targets[order], self._blueprint.shape
        self._arrays[-2][...], self._arrays[-1][...], loss = fit_head(
            np.concatenate(batches), targets, self._data.task, shape.outputs, side_features=shape.features
        )
        yield len(order), loss

    def validation_logits(self) -> Iterator[Floats]:
        """Yield the logits of the fold's validation rows, batch by batch."""
        for features in self._batch_features(batches_on_device(self._data.validation, self._batch_size)):
            yield features @ self._arrays[-2] + self._arrays[-1]

    def row_logits(self, logits: Floats) -> dict[str | None, Floats]:
        """Return the logits as they are, since this network takes whole rows."""
        return {None: logits}

    def _load(self) -> None:
        """Copy the kernels into the Keras layers."""
        for index, layer in enumerate(self._convolutions):
            layer.set_weights(self._arrays[2 * index : 2 * index + 2])

    def _signals(self, rows: Tensor) -> Tensor:
        return keras.ops.squeeze(self._data.x.batch(rows), 1)

    def _batch_features(self, batches: Iterable[tuple[Tensor, int]]) -> Iterator[Floats]:
        """Yield what the head takes: the kernels' features, and then any side features."""
        for rows, count in batches:
            parts = (self._features(self._signals(rows)), self._data.x.features_of(rows))
            yield np.hstack([np.asarray(part) for part in parts if part is not None])[:count]

    def _draw(self, branch: Block, examples: Floats) -> tuple[Floats, Floats]:
        """Return a branch's random kernel and bias, with thresholds taken from its outputs on the examples."""
        rng, kernel_size, width = self._rng, branch.kernel or 1, branch.width
        # A third of a kernel's weights stand against the rest, on a few of the channels.
        pattern = (rng.random((kernel_size, 1, width)).argsort(axis=0) < kernel_size // 3).astype(np.float32)
        counts = 2 ** rng.uniform(0, np.log2(min(branch.inputs, _MAX_CHANNELS) + 1), width)
        kernel = (pattern - pattern.mean(axis=0)) * (rng.random((branch.inputs, width)).argsort(axis=0) < counts // 1)
        outputs = np.asarray(
            keras.ops.conv(examples, kernel.astype(np.float32), 1, branch.padding, dilation_rate=branch.dilation)
        )
        sorted_outputs = np.sort(outputs[rng.integers(len(examples), size=width), :, np.arange(width)], axis=1)
        thresholds = sorted_outputs[np.arange(width), rng.integers(sorted_outputs.shape[1], size=width)]
        gains = _CEILING / (_RAMP * np.maximum(outputs.std(axis=(0, 1)), 1e-3))
        return kernel * gains, _CEILING / 2 - thresholds * gains
