"""What is particular to TensorFlow. `jax_backend` has the same names, but for `convolve_wide`."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from nas1d.bench.training.stepping import ADAM_BETAS, EPSILON, RMSPROP_RHO, Arrays, Functions, Tensor
from nas1d.strategies.spaces.blueprint import Recipe

take_rows = tf.gather


def start(threads: int) -> int:
    """Set up this process, before its first operation. Returns how many GPUs it can use."""
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return len(tf.config.list_physical_devices("GPU"))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, tf.errors.ResourceExhaustedError)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def elu(x: Tensor) -> tuple[Tensor, Any]:
    """With the fused gradient, which TensorFlow's own `elu` passes over."""
    y = tf.nn.elu(x)
    return y, lambda gradient: tf.raw_ops.EluGrad(gradients=gradient, outputs=y)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def add_bias(x: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """The reshape keeps the bias's gradient out of oneDNN's kernel gradient, which it makes far slower."""

    def gradients(gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, tf.raw_ops.BiasAddGrad(out_backprop=tf.reshape(gradient, (-1, bias.shape[0])))

    return tf.nn.bias_add(x, bias), gradients


def most_taps() -> int:
    """With more, oneDNN takes a kernel's gradient in its reference code, a hundred times as slowly."""
    return sys.maxsize if tf.config.list_physical_devices("GPU") else 13


def convolve_wide(
    operation: Callable[..., Tensor], x: Tensor, kernel: Tensor, cuts: Sequence[tuple[slice, slice]]
) -> Tensor:
    """Takes the kernel's gradient piece by piece. A cut is some taps, and the samples that they meet."""

    def of_piece(gradient: Tensor, taps: slice, samples: slice) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(piece := kernel[:, taps])
            y = operation(x[:, :, samples], piece)
        return tape.gradient(y, piece, gradient)

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def tied(y: Tensor, _: Tensor) -> tuple[Tensor, Any]:
        return y, lambda gradient: (gradient, tf.concat([of_piece(gradient, *cut) for cut in cuts], axis=1))

    return tied(operation(x, tf.stop_gradient(kernel)), kernel)


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise a 4D batch by its own mean and variance, and return those too."""
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, gamma, beta, epsilon=epsilon)
    # The fused kernel gives the unbiased variance; Keras keeps the biased one.
    count = tf.cast(tf.shape(x)[0] * x.shape[2], variance.dtype)
    return y, mean, variance * ((count - 1) / count)


class Stepper:
    """Holds a network's arrays on the device, and updates them in place. One trace serves every batch size."""

    def __init__(self, functions: Functions, recipe: Recipe, arrays: Arrays, xla: bool) -> None:
        self._functions, self._recipe = functions, recipe
        self._variables: Any = tf.nest.map_structure(tf.Variable, arrays)
        vector, scalar = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.float32)
        traced = tf.function(autograph=False, jit_compile=xla)
        self.step = traced(self._step).get_concrete_function(vector, vector, scalar, scalar)
        self.logits = traced(self._logits).get_concrete_function(vector)

    def arrays(self, slots: bool) -> Arrays:
        wanted = self._variables if slots else self._variables._replace(slots=[])
        arrays: Arrays = tf.nest.map_structure(np.asarray, wanted)
        return arrays

    def _values(self) -> tuple[list[Tensor], list[Tensor], Any]:
        trained, moving, _ = self._variables
        return [array.value() for array in trained], [array.value() for array in moving], self._functions.constants

    def _logits(self, rows: Tensor) -> Tensor:
        return self._functions.logits(*self._values(), rows)

    def _step(self, rows: Tensor, starts: Tensor, number: Tensor, rate: Tensor) -> Tensor:
        trained, *rest = self._values()
        with tf.GradientTape() as tape:
            tape.watch(trained)
            loss, moving = self._functions.loss(trained, *rest, rows, starts)
        gradients = tape.gradient(loss, trained)
        # An array that the backward pass still reads would be copied before its update.
        with tf.control_dependencies([gradient for gradient in gradients if gradient is not None]):
            powers = [beta**number for beta in ADAM_BETAS]
            for gradient, *variables in zip(gradients, self._variables.trained, *self._variables.slots, strict=True):
                if self._recipe.weight_decay:
                    variables[0].assign_sub(variables[0] * (rate * self._recipe.weight_decay), read_value=False)
                if gradient is not None:
                    self._update([variable.handle for variable in variables], gradient, powers, rate)
            for variable, value in zip(self._variables.moving, moving, strict=True):
                variable.assign(value, read_value=False)
        return loss

    def _update(self, handles: list[Tensor], gradient: Tensor, powers: list[Tensor], rate: Tensor) -> None:
        """One fused pass over an array and its slots."""
        recipe, fused = self._recipe, tf.raw_ops
        shared = {"var": handles[0], "lr": rate, "grad": gradient}
        if recipe.optimizer == "adam":
            fused.ResourceApplyAdam(
                **shared,
                m=handles[1],
                v=handles[2],
                beta1_power=powers[0],
                beta2_power=powers[1],
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
                epsilon=EPSILON,
            )
        elif recipe.optimizer == "rmsprop":
            fused.ResourceApplyRMSProp(
                **shared, mom=handles[1], ms=handles[2], rho=RMSPROP_RHO, momentum=recipe.momentum, epsilon=EPSILON
            )
        elif recipe.optimizer == "adagrad":
            fused.ResourceApplyAdagrad(**shared, accum=handles[1])
        else:
            fused.ResourceApplyKerasMomentum(**shared, accum=handles[1], momentum=recipe.momentum)
