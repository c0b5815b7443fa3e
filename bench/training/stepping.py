"""What a backend's `Stepper` is given: a network's two functions, its arrays, and Keras's optimiser constants."""

from collections.abc import Callable
from typing import Any, NamedTuple

from nas1d.bench.data.arrays import Floats

Tensor = Any

EPSILON = 1e-7
ADAM_BETAS = (0.9, 0.999)
RMSPROP_RHO = 0.9
# Adagrad's epsilon starts inside its sum, where Keras adds it at each step.
FIRST_SLOT_VALUES = {"adam": (0.0, 0.0), "rmsprop": (0.0, 0.0), "adagrad": (0.1 + EPSILON,), "sgd": (0.0,), "ridge": ()}


class Functions(NamedTuple):
    """Both take the trained arrays, the moving statistics, `constants` and a vector of row numbers."""

    loss: Callable[..., tuple[Tensor, list[Tensor]]]  # also takes the masks' starts; gives the next statistics too
    logits: Callable[..., Tensor]
    constants: Any  # tensors that no step changes


class Arrays(NamedTuple):
    trained: list[Floats]
    moving: list[Floats]
    slots: list[list[Floats]]  # for each of the optimiser's slots, an array like each trained one
