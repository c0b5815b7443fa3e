"""Implements the operations that are particular to JAX. `tensorflow_backend` has the same names."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
from jax import numpy as jnp
from keras import ops

from nas1d.bench.training.step.muon import muon_update, takes_muon
from nas1d.bench.training.step.types import (
    ADAM_BETAS,
    EPSILON,
    RMSPROP_RHO,
    Arrays,
    Batch,
    Loss,
    Progress,
    Step,
    Tensor,
)
from nas1d.strategies.spaces.blueprint import TrainingConfig

ALWAYS_XLA = True
add_bias = jnp.add
cut = jax.lax.dynamic_slice_in_dim
elu = jax.nn.elu
hold = jax.device_put
share_with_device = jax.device_put  # on a CPU it reads an aligned array where it is
take_rows = partial(jnp.take, axis=0, mode="clip")
to_device = jax.device_put
to_host = jax.device_get


def start(threads: int) -> int:
    """Set up this process, before its first operation. Return how many GPUs it can use."""
    return gpu_count()


def gpu_count() -> int:
    """Return how many GPUs this process can use."""
    return sum(device.platform == "gpu" for device in jax.devices())


def cache_programs_in(folder: Path) -> None:
    """Have XLA store what it compiles in a folder, unless the user has chosen another."""
    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def snapshot(held: Any) -> Any:
    """Return the held arrays themselves, since JAX's arrays never change."""
    return held


def trace(function: Callable[..., Any], name: str, example: Sequence[Any], xla: bool) -> Callable[[], Any]:
    """Trace a function for arguments like `example`. Return a function that compiles it, on any thread."""
    compile_lowered: Callable[[], Any] = jax.jit(function).lower(*example).compile
    return compile_lowered


def traced_model(model: Any) -> Callable[[Any], Tensor]:
    """Return a function that predicts a batch. It is compiled once for each shape."""
    predict: Callable[[Any], Tensor] = model.predict_on_batch
    return predict


def is_out_of_memory(error: Exception) -> bool:
    """Return whether this error says that the device ran out of memory."""
    return "RESOURCE_EXHAUSTED" in str(error)


def is_for_xla() -> bool:
    """Return True, since XLA compiles every function that JAX traces."""
    return True


def max_kernel_size() -> int:
    """Return a size that no kernel reaches, since JAX needs no `convolve_wide`."""
    return sys.maxsize


def convolve(x: Tensor, kernel: Tensor, stride: int, dilation_rate: tuple[int, int], padding: str) -> Tensor:
    """Convolve rows x 1 x length x channels along their length."""
    return ops.conv(x, kernel, (1, stride), padding, dilation_rate=dilation_rate)


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise a 4D batch by its own mean and variance, and return those too."""
    mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
    return (x - mean) * (gamma * jax.lax.rsqrt(variance + epsilon)) + beta, mean, variance


def repeat(step: Step, arrays: Arrays, progress: Progress, end: Tensor) -> tuple[Arrays | None, Progress]:
    """Loop on the device until the step numbered `end` is the next."""
    arrays, progress = jax.lax.while_loop(
        lambda carried: carried[1].step < end, lambda carried: step(*carried), (arrays, progress)
    )
    return arrays, progress


def descend(loss: Loss, training: TrainingConfig, arrays: Arrays, batch: Batch) -> tuple[Arrays | None, Tensor]:
    """Take one optimiser step. Return the new arrays and the batch's mean loss."""
    (mean_loss, moving), gradients = jax.value_and_grad(loss, has_aux=True)(arrays.trained, arrays.moving, batch)
    updated = map(partial(_update, training, batch.number, batch.rate), gradients, arrays.trained, *arrays.slots)
    trained, *slots = map(list, zip(*updated, strict=True))
    return Arrays(trained, moving, slots), mean_loss


def _update(
    training: TrainingConfig, number: Tensor, rate: Tensor, gradient: Tensor, weights: Tensor, *slots: Tensor
) -> tuple[Tensor, ...]:
    """Return an array's new weights, followed by the new values of its optimiser slots."""
    weights = weights * (1 - rate * training.weight_decay)
    if training.optimizer == "muon" and takes_muon(weights.shape):
        update, velocity = muon_update(gradient, slots[0])
        return weights - rate * update, velocity, slots[1]
    if training.optimizer in ("adam", "muon"):
        first, second = ADAM_BETAS
        mean = slots[0] + (gradient - slots[0]) * (1 - first)
        square = slots[1] + (gradient**2 - slots[1]) * (1 - second)
        rate = rate * jnp.sqrt(1 - second**number) / (1 - first**number)
        return weights - mean * rate / (jnp.sqrt(square) + EPSILON), mean, square
    if training.optimizer == "adagrad":
        square = slots[0] + gradient**2
        return weights - gradient * rate * jax.lax.rsqrt(square), square
    if training.optimizer == "rmsprop":
        square = slots[1] * RMSPROP_RHO + gradient**2 * (1 - RMSPROP_RHO)
        velocity = slots[0] * training.momentum + gradient * rate * jax.lax.rsqrt(square + EPSILON)
        return weights - velocity, velocity, square
    velocity = slots[0] * training.momentum - gradient * rate
    return weights + velocity, velocity
