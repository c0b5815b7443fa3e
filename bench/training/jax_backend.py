"""What is particular to JAX. The names are described in `tensorflow_backend`."""

import sys
from functools import partial

import jax
import numpy as np
from jax import numpy as jnp

from nas1d.bench.training.stepping import ADAM_BETAS, EPSILON, RMSPROP_RHO, Arrays, Functions, Tensor
from nas1d.strategies.spaces.blueprint import Recipe

add_bias = jnp.add
elu = jax.nn.elu
take_rows = partial(jnp.take, axis=0)


def start(threads: int) -> int:
    return sum(device.platform == "gpu" for device in jax.devices())


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def most_taps() -> int:
    """No kernel is too wide, so there is no `convolve_wide`."""
    return sys.maxsize


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
    return (x - mean) * (gamma * jax.lax.rsqrt(variance + epsilon)) + beta, mean, variance


class Stepper:
    def __init__(self, functions: Functions, recipe: Recipe, arrays: Arrays, xla: bool) -> None:
        """JAX always compiles with XLA."""
        self._arrays, self._constants = jax.tree.map(jnp.array, arrays), functions.constants
        self._step = jax.jit(partial(_step, functions, recipe), donate_argnums=0)
        self._logits = jax.jit(functions.logits)

    def step(self, rows: Tensor, starts: Tensor, number: Tensor, rate: Tensor) -> Tensor:
        loss, self._arrays = self._step(self._arrays, self._constants, rows, starts, number, rate)
        return loss

    def logits(self, rows: Tensor) -> Tensor:
        return self._logits(self._arrays.trained, self._arrays.moving, self._constants, rows)

    def arrays(self, slots: bool) -> Arrays:
        arrays: Arrays = jax.tree.map(np.array, self._arrays if slots else self._arrays._replace(slots=[]))
        return arrays


def _step(
    functions: Functions,
    recipe: Recipe,
    arrays: Arrays,
    constants: Tensor,
    rows: Tensor,
    starts: Tensor,
    number: Tensor,
    rate: Tensor,
) -> tuple[Tensor, Arrays]:
    differentiated = jax.value_and_grad(functions.loss, has_aux=True)
    (loss, moving), gradients = differentiated(arrays.trained, arrays.moving, constants, rows, starts)
    updated = map(partial(_update, recipe, number, rate), gradients, arrays.trained, *arrays.slots)
    trained, *slots = map(list, zip(*updated, strict=True))
    return loss, Arrays(trained, moving, slots)


def _update(
    recipe: Recipe, number: Tensor, rate: Tensor, gradient: Tensor, weights: Tensor, *slots: Tensor
) -> tuple[Tensor, ...]:
    """The new weights, then the new slots."""
    weights = weights * (1 - rate * recipe.weight_decay)
    if recipe.optimizer == "adam":
        first, second = ADAM_BETAS
        mean = slots[0] + (gradient - slots[0]) * (1 - first)
        square = slots[1] + (gradient**2 - slots[1]) * (1 - second)
        rate = rate * jnp.sqrt(1 - second**number) / (1 - first**number)
        return weights - mean * rate / (jnp.sqrt(square) + EPSILON), mean, square
    if recipe.optimizer == "adagrad":
        square = slots[0] + gradient**2
        return weights - gradient * rate * jax.lax.rsqrt(square), square
    if recipe.optimizer == "rmsprop":
        square = slots[1] * RMSPROP_RHO + gradient**2 * (1 - RMSPROP_RHO)
        velocity = slots[0] * recipe.momentum + gradient * rate * jax.lax.rsqrt(square + EPSILON)
        return weights - velocity, velocity, square
    velocity = slots[0] * recipe.momentum - gradient * rate
    return weights + velocity, velocity
