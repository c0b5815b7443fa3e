"""Changes a training batch at random, with numbers that the host has drawn."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from nas1d.bench.data.arrays import Floats
from nas1d.bench.tasks import task_named
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.step.dropout import ALIGNMENT, SLACK
from nas1d.bench.training.step.types import Crops, Tensor
from nas1d.strategies.core.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Augmentation, Blueprint

_GAIN, _STRONG_GAIN = 0.1, 0.3
_NOISE = 0.02  # of a channel's standard deviation
_SHIFT = 0.02  # of the length


def augmentation_pools(blueprint: Blueprint, seed: int) -> list[Floats]:
    """Return the random gains and noise that a trial's batches cut theirs from, or nothing without augmentation."""
    if not blueprint.training.augmented:
        return []
    rng = np.random.default_rng(derive_seed(seed, "augmentation"))
    shape, rows = blueprint.shape, blueprint.training.batch_size
    gains = 1 + _GAIN * rng.standard_normal(rows + SLACK, np.float32)
    if blueprint.training.strongly_augmented:
        gains = np.exp(_STRONG_GAIN * rng.standard_normal(len(gains), np.float32)) * rng.choice(
            np.array([-1, 1], np.float32), len(gains)
        )
    noise = _NOISE * rng.standard_normal(rows * shape.length * shape.channels + SLACK, np.float32)
    return [gains, noise]


def augment_crops(augmentation: Augmentation, x: Tensor, crops: Crops) -> Tensor:
    """Change each crop's gain, invert it, drop channels and add baseline wander, as far as those are asked for."""
    if augmentation.gain or augmentation.inversion or augmentation.channel_dropout:
        x = x * crops.gains
    if augmentation.wander:
        times = np.linspace(0, 1, x.shape[2], dtype=np.float32)[:, None]
        x = x + crops.wander_sizes * ops.sin(crops.wander_speeds * times + crops.wander_phases)
    return x


def augment(blueprint: Blueprint, x: Tensor, pools: Sequence[Tensor], starts: Sequence[Tensor]) -> Tensor:
    """Apply the light augmentation: shift a batch, change its gain if the task allows that, and add noise."""
    length, channels, rows = blueprint.shape.length, blueprint.shape.channels, x.shape[0]
    if max_shift := round(_SHIFT * length):
        shift = starts[0] // ALIGNMENT % (2 * max_shift + 1) - max_shift
        x = ops.take(x, ops.clip(ops.arange(length) + shift, 0, length - 1), axis=2)
    if task_named(blueprint.shape.task).ignores_gain:
        x = x * ops.reshape(backend.cut(pools[0], starts[0], rows), (-1, 1, 1, 1))
    return x + ops.reshape(backend.cut(pools[1], starts[1], rows * length * channels), (-1, 1, length, channels))
