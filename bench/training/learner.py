"""Trains one network on a device. The host sends a plan for each epoch, and reads back losses and logits."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from keras import tree
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.models.keras_model import network_batch_size
from nas1d.bench.models.weights import Weights, active_views, initial_weights
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.batches import even_batches
from nas1d.bench.training.checkpoint import State
from nas1d.bench.training.crops import CoveringWindows, random_crops
from nas1d.bench.training.fold_data import FoldData, batches_on_device
from nas1d.bench.training.step import dropout
from nas1d.bench.training.step.augmentation import augmentation_pools
from nas1d.bench.training.step.programs import Program, start_compiling
from nas1d.bench.training.step.steps import Constants, Structure, batch_logits, train_step, train_steps
from nas1d.bench.training.step.types import FIRST_SLOT_VALUES, Arrays, Batch, Crops, Progress, Tensor
from nas1d.strategies.core.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Blueprint

# A call to the device is sized to take this long. A stop or a divergence is noticed only between calls.
CALL_SECONDS = 0.2
_WARM_UP = 0.1  # of the schedule
_GPU_BATCH_FACTOR = 8  # a GPU validates this many times the rows that suit a CPU's cache


class _StepsProgram(NamedTuple):
    compiled: Future[Program]
    is_loop: bool  # it is `train_steps`, and not `train_step`


def initial_state(blueprint: Blueprint, seed: int, output_biases: Floats | None = None) -> State:
    """Return the weights and optimiser state of an untrained network."""
    weights = initial_weights(blueprint, seed)
    if output_biases is not None:
        active_views(blueprint, weights.trained)[-1][...] = output_biases
    slots = [np.full_like(weights.trained, value) for value in FIRST_SLOT_VALUES[blueprint.training.optimizer]]
    return State(weights, slots, steps=0)


class Learner:
    """Trains one network by gradient steps. An annealed learning rate ends its fall after `schedule` epochs."""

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
        self._blueprint, self._data, self._first, self._seed = blueprint, data, state, seed
        windows = blueprint.windows
        self._crops_per_row = windows.crops_per_row(data.extents.lengths.mean()) if windows else 1
        self._batch_size = data.training_batch_size(blueprint.training, self._crops_per_row)
        self._structure = Structure.of(blueprint, self._batch_size, precision)
        self._steps = state.steps
        self._epoch_steps = self._steps_per_epoch(len(data.train))
        # The rate follows a schedule of `_all_steps` steps, of which the first is step number `_first_step`.
        self._first_step, self._all_steps = 0.0, float(schedule * self._epoch_steps)
        self._steps_per_call = 1
        pools = dropout.mask_pools(blueprint, seed) + augmentation_pools(blueprint, seed)
        class_targets = _class_targets(blueprint, data)
        self._constants = Constants(data.x, data.y, list(map(backend.to_device, pools)), class_targets)
        self._no_progress = Progress(backend.to_device(np.int32(0)), backend.to_device(np.float32(0)))
        self._arrays = backend.hold(
            Arrays(
                active_views(blueprint, state.weights.trained),
                active_views(blueprint, state.weights.moving, trained=False),
                [active_views(blueprint, slot) for slot in state.slots],
            )
        )
        self._validation_windows = CoveringWindows(data.extents, data.validation, windows) if windows else None
        self._validation_batches = self._plan_validation()
        self._has_xla = xla or backend.ALWAYS_XLA
        self._steps_program = self._start_compiling_steps(self._has_xla)
        self._xla_program: _StepsProgram | None = None
        self._batch_logits: Future[Program] | None = None
        if self._validation_batches:
            example = (*backend.snapshot(self._arrays[:2]), data.x, self._validation_batches[0][0])
            self._batch_logits = start_compiling(batch_logits, self._structure.blueprint, example, self._has_xla)

    def compile_with_xla(self) -> None:
        """Have XLA compile the training steps while training goes on. They take over when they are ready."""
        if not self._has_xla:
            self._has_xla = True
            try:
                self._xla_program = self._start_compiling_steps(xla=True)
            except Exception as error:  # such as no room for the copy of the weights that compiling takes
                _report_xla_failure(error)

    def end_schedule_after(self, epochs: int) -> None:
        """Stretch or shorten the rest of the learning rate's schedule, so that it ends after so many more epochs."""
        done = self._progress(self._steps)
        self._all_steps = epochs * self._epoch_steps / (1 - done)
        self._first_step = self._steps - done * self._all_steps

    def train(self, order: Indices, epoch: int) -> Iterator[tuple[int, float]]:
        """Train on these rows. Yield the rows of each call to the device, and the epoch's mean loss so far."""
        plan, counts = self._plan(order, epoch)
        first, progress = 0, self._no_progress
        while first < len(counts):
            last = min(first + self._steps_per_call, len(counts))
            started = time.monotonic()
            progress = self._take_steps(plan, progress, first, last)
            mean_loss = float(backend.to_host(progress.loss_sum) / counts[:last].sum())
            # The short call that ends an epoch would overstate what a step costs.
            if last - first == self._steps_per_call or first == 0:
                self._steps_per_call = max(1, int(CALL_SECONDS * (last - first) / (time.monotonic() - started)))
            self._steps += last - first
            yield int(counts[first:last].sum()), mean_loss
            first = last

    def validation_logits(self) -> Iterator[Floats]:
        """Yield the logits of the fold's validation rows, or of their windows, batch by batch."""
        assert self._batch_logits
        weights, program = backend.snapshot(self._arrays[:2]), self._batch_logits.result()
        for wanted, count in self._validation_batches:
            yield backend.to_host(program(*weights, self._data.x, wanted))[:count]

    def row_logits(self, logits: Floats) -> dict[str | None, Floats]:
        """Return each validation row's logits by each pooling, or None, from all that `validation_logits` gave."""
        return self._validation_windows.pool(logits) if self._validation_windows else {None: logits}

    def snapshot(self) -> Callable[[], Weights]:
        """Keep the present weights on the device, and return a function that copies them to the host."""
        trained, moving = backend.snapshot(self._arrays[:2])
        first = self._first.weights
        return lambda: Weights(self._filled(first.trained, trained), self._filled(first.moving, moving, trained=False))

    def state(self) -> State:
        """Copy all that training needs to go on to the host."""
        slots = map(self._filled, self._first.slots, backend.snapshot(self._arrays.slots))
        return State(self.snapshot()(), list(slots), self._steps)

    def _steps_per_epoch(self, training_rows: int) -> int:
        return ceil(self._crops_per_row * self._blueprint.training.rows_per_epoch(training_rows) / self._batch_size)

    def _progress(self, steps: Any) -> Any:
        """Return the share of the schedule that is done after so many steps."""
        return (steps - self._first_step) / self._all_steps

    def _plan_validation(self) -> list[tuple[Tensor, int]]:
        size = network_batch_size(self._blueprint) * (_GPU_BATCH_FACTOR if backend.gpu_count() else 1)
        if self._validation_windows is None:
            return self._data.validation_batches(size)
        places = self._validation_windows.places
        # A power of two lets folds with slightly different counts share a compiled program.
        return list(batches_on_device(places, min(size, 2 ** len(places).bit_length())))

    def _start_compiling_steps(self, xla: bool) -> _StepsProgram:
        example = (self._arrays, self._constants, self._plan(self._data.train, epoch=0)[0], self._no_progress)
        if not loops_on_device(xla):
            return _StepsProgram(start_compiling(train_step, self._structure, example, xla), is_loop=False)
        end = self._no_progress.step
        return _StepsProgram(start_compiling(train_steps, self._structure, (*example, end), xla), is_loop=True)

    def _take_steps(self, plan: Batch, progress: Progress, first: int, last: int) -> Progress:
        self._adopt_xla_if_ready()
        program = self._steps_program.compiled.result()
        calls = [(backend.to_device(np.int32(last)),)] if self._steps_program.is_loop else [()] * (last - first)
        for arguments in calls:
            changed, progress = program(self._arrays, self._constants, plan, progress, *arguments)
            self._arrays = changed or self._arrays
        return progress

    def _adopt_xla_if_ready(self) -> None:
        if self._xla_program and self._xla_program.compiled.done():
            if error := self._xla_program.compiled.exception():
                _report_xla_failure(error)
            else:
                self._steps_program = self._xla_program
            self._xla_program = None

    def _plan(self, order: Indices, epoch: int) -> tuple[Batch, Indices]:
        """Return an epoch's batches on the device, and each one's count of rows."""
        training = self._blueprint.training
        rows, counts = even_batches(np.tile(order, self._crops_per_row), self._batch_size)
        numbers = self._steps + 1 + np.arange(len(rows))
        factors = annealing(self._progress(numbers - 0.5)) if training.annealed else np.ones(len(rows))
        plan = Batch(
            rows=rows,
            count=counts.astype(np.float32),
            starts=dropout.mask_starts(self._seed, epoch, len(rows), len(self._constants.pools)).astype(np.int32),
            number=numbers.astype(np.float32),
            rate=(training.learning_rate * factors).astype(np.float32),
            crops=self._draw_crops(rows, epoch),
        )
        # Steps that are never taken give every fold's plan the same shape.
        length = self._steps_per_epoch(len(self._data.targets))
        padded = tree.map_structure(lambda column: np.resize(column, (length, *column.shape[1:])), plan)
        return tree.map_structure(backend.to_device, padded), counts

    def _draw_crops(self, rows: Indices, epoch: int) -> Crops | tuple[()]:
        windows, channels = self._blueprint.windows, self._blueprint.shape.channels
        if windows is None:
            return ()
        if not self._data.task.ignores_gain:
            windows = replace(windows, augmentation=replace(windows.augmentation, gain=0.0, inversion=0.0))
        rng = np.random.default_rng(derive_seed(self._seed, "crops", epoch))
        return random_crops(self._data.extents, rows, windows, channels, rng)

    def _filled(self, first: Floats, tensors: list[Tensor], trained: bool = True) -> Floats:
        vector = first.copy()
        for view, tensor in zip(active_views(self._blueprint, vector, trained), tensors, strict=True):
            view[...] = backend.to_host(tensor)
        return vector


def annealing(progress: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the share of the learning rate at these shares of the schedule: a warm-up, then a cosine."""
    falling = (1 + np.cos(np.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
    return np.where(progress > _WARM_UP, falling, progress / _WARM_UP)


def loops_on_device(xla: bool) -> bool:
    """Return whether a program may hold the loop of steps.

    XLA for a CPU gives a convolution's gradients its fast kernels only outside loops (ConvCanonicalization). Inside one
    they take 30 times as long, so there the host calls each step, though without waiting for it.
    """
    return not xla or backend.gpu_count() > 0


def _report_xla_failure(error: BaseException) -> None:
    print(f"XLA could not compile this network, so it trains without: {error}", file=sys.stderr)


def _class_targets(blueprint: Blueprint, data: FoldData) -> Tensor | None:
    """Return the task's table of soft targets on the device, if it has one."""
    table = data.task.class_targets(data.targets[data.train], blueprint.shape.outputs, blueprint.training)
    return None if table is None else backend.to_device(table)
