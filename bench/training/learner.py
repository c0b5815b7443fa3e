"""One network on a device, with its compiled steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import ops

from nas1d.bench.data.dataset import Floats, Indices
from nas1d.bench.data.search_rows import Scaling, SearchRows
from nas1d.bench.training import dropout, optimizers
from nas1d.bench.training.backend import backend
from nas1d.bench.training.checkpoint import State
from nas1d.bench.training.network import forward
from nas1d.bench.training.weights import Weights, initial_weights
from nas1d.strategies.spaces.blueprint import Blueprint

Tensor = Any


class FoldData:
    """A fold's rows, scaled and held on the device for every trial on it."""

    def __init__(self, rows: SearchRows, fold: int | None) -> None:
        self.fold = fold
        self.train, self.validation = rows.fold(fold)
        self.validation_labels = rows.y[self.validation]
        scaling = Scaling.fit(rows.x, self.train)
        scaled = rows.x * scaling.scale
        scaled += scaling.offset
        self.x = ops.convert_to_tensor(scaled[:, None])
        self.y = ops.convert_to_tensor(rows.y.astype(np.int32))


def initial_state(blueprint: Blueprint, seed: int) -> State:
    weights = initial_weights(blueprint, seed)
    return State(weights, optimizers.initial_slots(blueprint.recipe, len(weights.trained)), steps=0)


class Learner:
    def __init__(self, blueprint: Blueprint, data: FoldData, state: State, seed: int) -> None:
        self._blueprint, self._data, self._seed = blueprint, data, seed
        self._trained, self._moving, *self._slots = map(ops.convert_to_tensor, [*state.weights, *state.slots])
        self._steps = state.steps
        self._pools = [ops.convert_to_tensor(pool) for pool in dropout.mask_pools(blueprint, seed)]
        self._step = backend.compile_over_rows(self._trace_step)
        self._infer = backend.compile_over_rows(self._trace_inference)

    def weights(self) -> Weights:
        return Weights(np.asarray(self._trained), np.asarray(self._moving))

    def state(self) -> State:
        return State(self.weights(), [np.asarray(slot) for slot in self._slots], self._steps)

    def train(self, order: Indices, epoch: int) -> Iterator[tuple[int, float]]:
        """Train on these rows, yielding each batch's size and mean loss."""
        batches = self._batches(order)
        starts = dropout.mask_starts(self._seed, epoch, len(batches), len(self._pools)).astype(np.int32)
        for rows, start in zip(batches, starts, strict=True):
            self._steps += 1
            rate = np.float32(optimizers.step_size(self._blueprint.recipe, self._steps))
            loss, self._trained, self._moving, self._slots = self._step(
                rows, start, rate, self._trained, self._moving, self._slots, self._data.x, self._data.y, self._pools
            )
            yield len(rows), float(loss)

    def logits(self, rows: Indices) -> Iterator[Floats]:
        for batch in self._batches(rows):
            yield np.asarray(self._infer(batch, self._trained, self._moving, self._data.x))

    def _batches(self, rows: Indices) -> list[Any]:
        size = self._blueprint.recipe.batch_size
        return np.split(rows.astype(np.int32), range(size, len(rows), size))

    def _trace_step(
        self,
        rows: Tensor,
        starts: Tensor,
        rate: Tensor,
        trained: Tensor,
        moving: Tensor,
        slots: list[Tensor],
        x: Tensor,
        y: Tensor,
        pools: list[Tensor],
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        sizes = [ops.shape(rows)[0] * block.out_size for block in self._blueprint.blocks if block.dropout]
        masks = [ops.slice(pools[index], [starts[index]], [size]) for index, size in enumerate(sizes)]
        x, y = ops.take(x, rows, axis=0), ops.take(y, rows, axis=0)

        def loss_of(trained: Tensor) -> tuple[Tensor, Tensor]:
            logits, next_moving = forward(self._blueprint, x, trained, moving, masks)
            return ops.mean(ops.sparse_categorical_crossentropy(y, logits, from_logits=True)), next_moving

        loss, next_moving, gradient = backend.with_gradient(loss_of, trained)
        trained, slots = optimizers.update(self._blueprint.recipe, trained, gradient, slots, rate)
        return loss, trained, next_moving, slots

    def _trace_inference(self, rows: Tensor, trained: Tensor, moving: Tensor, x: Tensor) -> Tensor:
        return forward(self._blueprint, ops.take(x, rows, axis=0), trained, moving, masks=None)[0]
