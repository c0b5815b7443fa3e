"""What is particular to JAX. The functions are described in `tensorflow_backend`."""

from collections.abc import Callable
from typing import Any

import jax

Tensor = Any


def start(threads: int) -> int:
    jax.config.update("jax_default_matmul_precision", "float32")
    return sum(device.platform == "gpu" for device in jax.devices())


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


def compile_over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = jax.jit(function)
    return compiled


def with_gradient(function: Callable[[Tensor], tuple[Tensor, Any]], weights: Tensor) -> tuple[Tensor, Any, Tensor]:
    (loss, extras), gradient = jax.value_and_grad(function, has_aux=True)(weights)
    return loss, extras, gradient


def split(vector: Tensor, sizes: list[int]) -> list[Tensor]:
    return list(jax.lax.split(vector, sizes))


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
    return ((x - mean) * (gamma * jax.lax.rsqrt(variance + epsilon)) + beta, mean, variance)
