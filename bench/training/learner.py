"""One network on a device, with its compiled steps."""

from collections.abc import Iterator
from functools import partial
from math import ceil, cos, pi
from typing import Any

import numpy as np
from keras import ops

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.search_rows import HeldOut, Scaling, SearchRows
from nas1d.bench.training import dropout
from nas1d.bench.training.augmentation import augment, augmentation_pools
from nas1d.bench.training.backend import backend
from nas1d.bench.training.checkpoint import State
from nas1d.bench.training.network import inference_logits, training_logits
from nas1d.bench.training.stepping import FIRST_SLOT_VALUES, Arrays, Functions, Tensor
from nas1d.bench.training.weights import Weights, initial_weights, live_views
from nas1d.strategies.spaces.blueprint import Blueprint

_WARM_UP = 0.1  # of the schedule


class FoldData:
    """A fold's rows, scaled and held on the device for every trial on it."""

    def __init__(self, rows: SearchRows, fold: int | None) -> None:
        self.fold = fold
        self.train, self.validation = rows.fold(fold)
        self.held_out = HeldOut(rows.y[self.validation], rows.units(self.validation))
        self.x = ops.convert_to_tensor(Scaling.fit(rows.x, self.train).apply(rows.x)[:, None])
        self.target_scaling = scaling = rows.target_scaling(self.train)
        self.y = ops.convert_to_tensor(scaling.apply(rows.y).astype(np.float32) if scaling else rows.y.astype(np.int32))


def initial_state(blueprint: Blueprint, seed: int) -> State:
    weights = initial_weights(blueprint, seed)
    slots = [np.full_like(weights.trained, value) for value in FIRST_SLOT_VALUES[blueprint.recipe.optimizer]]
    return State(weights, slots, steps=0)


class Learner:
    def __init__(
        self,
        blueprint: Blueprint,
        data: FoldData,
        state: State,
        seed: int,
        precision: str,
        xla: bool = False,
        schedule: int = 1,
    ) -> None:
        """An annealed recipe ends its fall after `schedule` epochs."""
        self._all_steps = schedule * ceil(len(data.train) / blueprint.recipe.batch_size)
        self._blueprint, self._first, self._seed, self._steps = blueprint, state, seed, state.steps
        pools = dropout.mask_pools(blueprint, seed) + augmentation_pools(blueprint, seed)
        self._pool_count = len(pools)
        functions = Functions(
            partial(_loss, blueprint, precision),
            partial(_logits, blueprint),
            (data.x, data.y, pools, _class_targets(blueprint, data)),
        )
        arrays = Arrays(
            live_views(blueprint, state.weights.trained),
            live_views(blueprint, state.weights.moving, trained=False),
            [live_views(blueprint, slot) for slot in state.slots],
        )
        self._stepper = backend.Stepper(functions, blueprint.recipe, arrays, xla)

    def weights(self) -> Weights:
        now, first = self._stepper.arrays(slots=False), self._first.weights
        return Weights(self._filled(first.trained, now.trained), self._filled(first.moving, now.moving, trained=False))

    def state(self) -> State:
        slots = map(self._filled, self._first.slots, self._stepper.arrays(slots=True).slots)
        return State(self.weights(), list(slots), self._steps)

    def train(self, order: Indices, epoch: int) -> Iterator[tuple[int, float]]:
        """Train on these rows, yielding each batch's size and mean loss."""
        batches = self._batches(order)
        if self._blueprint.recipe.annealed:
            # A last batch of a few rows would spoil the moving statistics just as they settle.
            batches = np.array_split(order.astype(np.int32), len(batches))
        starts = dropout.mask_starts(self._seed, epoch, len(batches), self._pool_count).astype(np.int32)
        for rows, start in zip(batches, starts, strict=True):
            self._steps += 1
            yield len(rows), float(self._stepper.step(rows, start, np.float32(self._steps), np.float32(self._rate())))

    def logits(self, rows: Indices) -> Iterator[Floats]:
        return (np.asarray(self._stepper.logits(batch)) for batch in self._batches(rows))

    def _rate(self) -> float:
        recipe, progress = self._blueprint.recipe, (self._steps - 0.5) / self._all_steps
        return recipe.learning_rate * (annealing(progress) if recipe.annealed else 1)

    def _batches(self, rows: Indices) -> list[Any]:
        size = self._blueprint.recipe.batch_size
        return np.split(rows.astype(np.int32), range(size, len(rows), size))

    def _filled(self, first: Floats, arrays: list[Floats], trained: bool = True) -> Floats:
        vector = first.copy()
        for view, array in zip(live_views(self._blueprint, vector, trained), arrays, strict=True):
            view[...] = array
        return vector


def annealing(progress: float) -> float:
    return min(
        progress / _WARM_UP, (1 + cos(pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2 if progress > _WARM_UP else 1
    )


def _class_targets(blueprint: Blueprint, data: FoldData) -> Tensor | None:
    """For each class, its smoothed probabilities times its weight. The weights average 1 over the training rows."""
    recipe, classes = blueprint.recipe, blueprint.shape.outputs
    if not recipe.label_smoothing and not recipe.balance:
        return None
    labels = np.asarray(data.y)[data.train]
    weights = np.maximum(np.bincount(labels, minlength=classes), 1) ** -float(recipe.balance)
    smooth = np.eye(classes) * (1 - recipe.label_smoothing) + recipe.label_smoothing / classes
    return ops.convert_to_tensor((smooth * weights[:, None] / weights[labels].mean()).astype(np.float32))


def _loss(
    blueprint: Blueprint,
    precision: str,
    trained: list[Tensor],
    moving: list[Tensor],
    constants: Any,
    rows: Tensor,
    starts: Tensor,
) -> tuple[Tensor, list[Tensor]]:
    x, y, pools, class_targets = constants
    sizes = [ops.shape(rows)[0] * block.out_size for block in blueprint.blocks if block.dropout]
    masks = [ops.slice(pools[index], [starts[index]], [size]) for index, size in enumerate(sizes)]
    x = backend.take_rows(x, rows)
    if blueprint.recipe.augmented:
        x = augment(blueprint, x, pools[len(sizes) :], starts[len(sizes) :])
    logits, moving = training_logits(blueprint, x, trained, moving, masks, precision)
    targets = backend.take_rows(y, rows)
    if blueprint.shape.is_regression:
        return ops.mean(ops.square(ops.reshape(logits, (-1,)) - targets)), moving
    if class_targets is not None:
        return -ops.mean(ops.sum(backend.take_rows(class_targets, targets) * ops.log_softmax(logits), axis=1)), moving
    return ops.mean(ops.sparse_categorical_crossentropy(targets, logits, from_logits=True)), moving


def _logits(blueprint: Blueprint, trained: list[Tensor], moving: list[Tensor], constants: Any, rows: Tensor) -> Tensor:
    return inference_logits(blueprint, backend.take_rows(constants[0], rows), trained, moving)
