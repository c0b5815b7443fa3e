"""The functions that run on the device: many training steps, and the logits of a batch."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from keras import ops, tree

from nas1d.bench.models.downsampling import downsample
from nas1d.bench.tasks import task_named
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.backends.device_inputs import DeviceInputs
from nas1d.bench.training.step.augmentation import augment, augment_crops
from nas1d.bench.training.step.forward import inference_logits, training_logits
from nas1d.bench.training.step.types import Arrays, Batch, Progress, Tensor
from nas1d.strategies.spaces.blueprint import Blueprint, Windows


@dataclass(frozen=True)
class Structure:
    """Holds all that decides a network's compiled training steps, the name of its task included."""

    blueprint: Blueprint
    precision: str

    @classmethod
    def of(cls, blueprint: Blueprint, batch_size: int, precision: str) -> "Structure":
        """Blank the settings that reach the device as data, so that trials which differ only there share programs."""
        blocks = tuple(block.changed(dropout=float(block.dropout > 0)) for block in blueprint.blocks)
        training = replace(
            blueprint.training,
            batch_size=batch_size,
            learning_rate=0.0,
            weight_initializer="",
            bias_initializer="",
            label_smoothing=0.0,
            balance=0.0,
            strongly_augmented=False,
            subject_balance=0.0,
        )
        return cls(replace(blueprint, blocks=blocks, training=training), precision)


class Constants(NamedTuple):
    """Holds the tensors that training reads and never changes."""

    x: DeviceInputs
    y: Tensor
    pools: list[Tensor]  # of random numbers: for each block with dropout, then for augmentation
    class_targets: Tensor | None  # for each class, its smoothed probabilities times its weight


def train_step(
    structure: Structure, arrays: Arrays, constants: Constants, plan: Batch, progress: Progress
) -> tuple[Arrays | None, Progress]:
    """Take the plan's next step. The first result is the new arrays, or None if the backend changed them in place."""
    batch = tree.map_structure(lambda column: ops.squeeze(backend.cut(column, progress.step, 1), 0), plan)
    loss = partial(_loss, structure, constants)
    changed, mean_loss = backend.descend(loss, structure.blueprint.training, arrays, batch)
    return changed, Progress(progress.step + 1, progress.loss_sum + batch.count * mean_loss)


def train_steps(
    structure: Structure, arrays: Arrays, constants: Constants, plan: Batch, progress: Progress, end: Tensor
) -> tuple[Arrays | None, Progress]:
    """Take the plan's next steps, up to the one numbered `end`, in a loop on the device."""

    def step(arrays: Arrays, progress: Progress) -> tuple[Arrays | None, Progress]:
        return train_step(structure, arrays, constants, plan, progress)

    return backend.repeat(step, arrays, progress, end)


def batch_logits(
    blueprint: Blueprint, trained: list[Tensor], moving: list[Tensor], x: DeviceInputs, wanted: Tensor
) -> Tensor:
    """Return the logits, in float32, of the rows with these numbers or of the windows at these places."""
    if blueprint.windows:
        inputs, rows = _windows(x, wanted, blueprint.windows), wanted[:, -1]
    else:
        inputs, rows = x.batch(wanted), wanted
    return inference_logits(blueprint, inputs, x.features_of(rows), trained, moving)


def _windows(x: DeviceInputs, places: Tensor, windows: Windows) -> Tensor:
    return ops.expand_dims(downsample(x.windows(places, windows.span), windows), 1)


def _loss(
    structure: Structure, constants: Constants, trained: list[Tensor], moving: list[Tensor], batch: Batch
) -> tuple[Tensor, list[Tensor]]:
    """Return a batch's mean loss, and the next moving statistics."""
    blueprint, size = structure.blueprint, structure.blueprint.training.batch_size
    mask_sizes = [size * block.out_size for block in blueprint.blocks if block.dropout]
    starts = [batch.starts[index] for index in range(len(constants.pools))]
    masks = list(map(backend.cut, constants.pools, starts, mask_sizes))
    if blueprint.windows and batch.crops:
        x = _windows(constants.x, batch.crops.places, blueprint.windows)
        x = augment_crops(blueprint.windows.augmentation, x, batch.crops)
    else:
        x = constants.x.batch(batch.rows)
    if blueprint.training.augmented:
        x = augment(blueprint, x, constants.pools[len(masks) :], starts[len(masks) :])
    features = constants.x.features_of(batch.rows)
    logits, moving = training_logits(blueprint, x, features, trained, moving, masks, structure.precision)
    targets = backend.take_rows(constants.y, batch.rows)
    soft_targets = None if constants.class_targets is None else backend.take_rows(constants.class_targets, targets)
    losses = task_named(blueprint.shape.task).training_losses(ops, logits, targets, soft_targets)
    counted = ops.cast(ops.arange(size, dtype="float32") < batch.count, "float32")
    return ops.sum(losses * counted) / batch.count, moving
