"""The types that the training loop and a backend share, and Keras's optimiser constants."""

from collections.abc import Callable
from typing import Any, NamedTuple

Tensor = Any

EPSILON = 1e-7
ADAM_BETAS = (0.9, 0.999)
RMSPROP_RHO = 0.9
# Adagrad's epsilon starts inside its sum, where Keras adds it at each step.
FIRST_SLOT_VALUES = {
    "adam": (0.0, 0.0),
    "muon": (0.0, 0.0),
    "rmsprop": (0.0, 0.0),
    "adagrad": (0.1 + EPSILON,),
    "sgd": (0.0,),
    "ridge": (),
}


class Arrays(NamedTuple):
    """The arrays that a training step changes."""

    trained: list[Tensor]
    moving: list[Tensor]
    slots: list[list[Tensor]]  # for each of the optimiser's slots, an array like each trained one


class Crops(NamedTuple):
    """Where each of a batch's crops lies, and how it is augmented."""

    places: Tensor  # its row's start among all samples, that row's length, its own start in the row, and the row
    gains: Tensor  # of each channel: negative to invert it, and 0 to drop it
    wander_sizes: Tensor  # of the wave on each channel's baseline
    wander_speeds: Tensor  # in radians over the whole crop
    wander_phases: Tensor


class Batch(NamedTuple):
    """All that differs from one training step to the next. An epoch's plan is its batches, stacked."""

    rows: Tensor
    count: Tensor  # of the rows that count in the loss; any after them only fill the batch
    starts: Tensor  # where to cut each pool of random numbers
    number: Tensor  # of the step, from 1
    rate: Tensor
    crops: Crops | tuple[()] = ()  # empty for a network that takes whole rows


class Progress(NamedTuple):
    """How far an epoch has come. It stays on the device from one call to the next."""

    step: Tensor  # the next to take, counted from 0
    loss_sum: Tensor  # over the rows so far


# Takes one step. It gives the new arrays, or None where the backend has changed them in place.
Step = Callable[[Arrays, Progress], tuple[Arrays | None, Progress]]
# Takes the trained arrays, the moving statistics and a batch. Gives the mean loss and the next statistics.
Loss = Callable[[list[Tensor], list[Tensor], Batch], tuple[Tensor, list[Tensor]]]
