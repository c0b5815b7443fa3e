"""Keras's update rules with its default constants, on one flat vector."""

from math import sqrt
from typing import Any

import numpy as np
from keras import ops

from nas1d.bench.data.dataset import Floats
from nas1d.strategies.spaces.blueprint import Recipe

Tensor = Any

_EPSILON = 1e-7
_ADAM_BETA_1, _ADAM_BETA_2 = 0.9, 0.999
_RMSPROP_RHO = 0.9
_FIRST_SLOT_VALUES = {"adam": (0.0, 0.0), "rmsprop": (0.0, 0.0), "adagrad": (0.1,), "sgd": (0.0,)}


def initial_slots(recipe: Recipe, size: int) -> list[Floats]:
    return [np.full(size, value, np.float32) for value in _FIRST_SLOT_VALUES[recipe.optimizer]]


def step_size(recipe: Recipe, step: int) -> float:
    """The learning rate of a step, counted from 1, with Adam's bias correction."""
    if recipe.optimizer == "adam":
        return recipe.learning_rate * sqrt(1 - _ADAM_BETA_2**step) / (1 - _ADAM_BETA_1**step)
    return recipe.learning_rate


def update(
    recipe: Recipe, weights: Tensor, gradient: Tensor, slots: list[Tensor], rate: Tensor
) -> tuple[Tensor, list[Tensor]]:
    if recipe.optimizer == "adam":
        mean = slots[0] + (gradient - slots[0]) * (1 - _ADAM_BETA_1)
        square = slots[1] + (ops.square(gradient) - slots[1]) * (1 - _ADAM_BETA_2)
        return weights - mean * rate / (ops.sqrt(square) + _EPSILON), [mean, square]
    if recipe.optimizer == "adagrad":
        square = slots[0] + ops.square(gradient)
        return weights - gradient * rate * ops.rsqrt(square + _EPSILON), [square]
    if recipe.optimizer == "rmsprop":
        square = slots[1] * _RMSPROP_RHO + ops.square(gradient) * (1 - _RMSPROP_RHO)
        velocity = slots[0] * recipe.momentum + gradient * rate * ops.rsqrt(square + _EPSILON)
        return weights - velocity, [velocity, square]
    velocity = slots[0] * recipe.momentum + gradient * rate
    return weights - velocity, [velocity]
