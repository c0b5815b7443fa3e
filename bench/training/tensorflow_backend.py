"""What is particular to TensorFlow. `jax_backend` has the same functions."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Tensor = Any


def start(threads: int) -> int:
    """Set up this process, before its first operation. Returns how many GPUs it can use."""
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return len(tf.config.list_physical_devices("GPU"))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


def compile_over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose first argument is a vector of row numbers. One trace serves every length."""
    traced = None

    def call(rows: Tensor, *rest: Any) -> Any:
        nonlocal traced
        if traced is None:
            specs = tf.nest.map_structure(lambda value: tf.TensorSpec(value.shape, value.dtype), rest)
            traced = tf.function(function, autograph=False).get_concrete_function(
                tf.TensorSpec([None], rows.dtype), *specs
            )
        return traced(rows, *rest)

    return call


def with_gradient(function: Callable[[Tensor], tuple[Tensor, Any]], weights: Tensor) -> tuple[Tensor, Any, Tensor]:
    """Call a function that gives a loss and extras; add the loss's gradient."""
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss, extras = function(weights)
    return loss, extras, tape.gradient(loss, weights)


def split(vector: Tensor, sizes: list[int]) -> list[Tensor]:
    return list(tf.split(vector, sizes))


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise a 4D batch by its own mean and variance, and return those too."""
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, gamma, beta, epsilon=epsilon)
    # The fused kernel gives the unbiased variance; Keras keeps the biased one.
    count = tf.cast(tf.shape(x)[0] * x.shape[2], variance.dtype)
    return y, mean, variance * ((count - 1) / count)
