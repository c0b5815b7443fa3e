"""Implements what is particular to TensorFlow. `jax_backend` has the same names, but for `convolve_wide`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import tensorflow as tf
from keras import ops
from tensorflow.compiler.tf2xla.python.xla import dynamic_slice
from tensorflow.python.eager.polymorphic_function import concrete_function
from tensorflow.python.ops import control_flow_util_v2

from nas1d.bench.data.arrays import Floats
from nas1d.bench.training.backends import onednn, xla_cache
from nas1d.bench.training.backends.xla_flags import with_default_flag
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

_ALIGNMENT = 64  # in bytes; the kernels abort on a tensor with less

ALWAYS_XLA = False
convolve_wide = onednn.convolve_wide
take_rows = tf.gather
to_host = np.asarray


def start(threads: int) -> int:
    """Set up this process, before its first operation. Return how many GPUs it can use."""
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return gpu_count()


def gpu_count() -> int:
    """Return how many GPUs this process can use."""
    return len(tf.config.list_physical_devices("GPU"))


def cache_programs_in(folder: Path) -> None:
    """Have XLA keep what it compiles in a folder, and look there first. Call this before `start`."""
    xla_cache.remove_truncated(folder)
    for variable, flag in (
        ("TF_XLA_FLAGS", "--tf_xla_persistent_cache_directory"),
        ("XLA_FLAGS", "--xla_gpu_per_fusion_autotune_cache_dir"),
    ):
        os.environ[variable] = with_default_flag(os.environ.get(variable, ""), flag, str(folder))


def is_out_of_memory(error: Exception) -> bool:
    """Return whether the device ran out of memory. Copies and cuDNN's autotuning report that as other errors."""
    signs = ("Dst tensor is not initialized", "RESOURCE_EXHAUSTED", "ALLOC_FAILED", "out of memory")
    return isinstance(error, tf.errors.ResourceExhaustedError) or any(sign in str(error) for sign in signs)


def to_device(array: Any) -> Tensor:
    """Copy an array to the device. TensorFlow keeps int32 on the host, where its loops and slices want it."""
    return tf.identity(array)


def share_with_device(array: Floats) -> Tensor:
    """Put an array that never changes on the device. A CPU reads it where it is, and a GPU copies it from there."""
    if array.ctypes.data % _ALIGNMENT or not (array.flags.c_contiguous and array.flags.writeable):
        return to_device(array)
    return to_device(tf.experimental.dlpack.from_dlpack(array.__dlpack__()))


def hold(arrays: Arrays) -> Arrays:
    """Copy the arrays to the device, in the form that `descend` takes."""
    variables: Arrays = tf.nest.map_structure(tf.Variable, arrays)
    return variables


def snapshot(held: Any) -> Any:
    """Return the present values of held arrays, as tensors on the device that later steps do not change."""
    return tf.nest.map_structure(lambda variable: variable.value(), held)


def trace(function: Callable[..., Any], name: str, example: Sequence[Any], xla: bool) -> Callable[[], Any]:
    """Trace a function for arguments like `example`. Return a function that compiles it, on any thread."""

    def named(*arguments: Any) -> Any:
        return function(*arguments)

    named.__name__ = name
    with _repeatable_names(name) if xla else nullcontext():
        traced = tf.function(named, autograph=False, jit_compile=xla).get_concrete_function(*example)
    if not xla:
        return lambda: traced
    # XLA compiles at the first call, and locks that call's variables meanwhile.
    copies = tf.nest.map_structure(lambda one: tf.Variable(one) if isinstance(one, tf.Variable) else one, example)

    def compile_by_calling() -> Any:
        traced(*copies)
        return traced

    return compile_by_calling


def traced_model(model: Any) -> Callable[[Any], Tensor]:
    """Return a function that predicts a batch of any size that the model takes. No single pass would repay XLA."""
    signature = [tf.nest.map_structure(lambda given: tf.TensorSpec(given.shape), model.input)]
    traced: Callable[[Any], Tensor] = tf.function(
        lambda x: model(x, training=False), input_signature=signature, autograph=False
    )
    return traced


@contextmanager
def _repeatable_names(name: str) -> Iterator[None]:
    """Name graphs alike in every process. TensorFlow numbers them as they come, and keys its cache by those names."""
    numbers = count()

    def next_name(*_: str) -> str:
        return f"{name}_{next(numbers)}"

    with (
        patch.object(concrete_function, "_inference_name", next_name),
        patch.object(control_flow_util_v2, "unique_fn_name", next_name),
    ):
        yield


def is_for_xla() -> bool:
    """Return whether XLA will compile the function that is being traced."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def _is_for_onednn() -> bool:
    return not gpu_count() and not is_for_xla()


def cut(tensor: Tensor, start: Tensor, size: int) -> Tensor:
    """Return `size` entries along the first axis, from a start that is known only when the program runs."""
    starts, sizes = [start] + [0] * (len(tensor.shape) - 1), [size, *tensor.shape[1:]]
    # XLA would compile `tf.slice` anew for each start.
    piece = dynamic_slice(tensor, starts, sizes) if is_for_xla() else tf.slice(tensor, starts, sizes)
    return tf.ensure_shape(piece, sizes)


def elu(x: Tensor) -> Tensor:
    """Apply the ELU activation."""
    return tf.nn.elu(x) if is_for_xla() else _elu_with_fused_gradient(x)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _elu_with_fused_gradient(x: Tensor) -> tuple[Tensor, Any]:
    y = tf.nn.elu(x)
    return y, lambda gradient: tf.raw_ops.EluGrad(gradients=gradient, outputs=y)


def add_bias(x: Tensor, bias: Tensor) -> Tensor:
    """Add a bias to each channel."""
    return x + bias if is_for_xla() else _add_bias_with_own_gradient(x, bias)


@tf.custom_gradient  # type: ignore[untyped-decorator]
def _add_bias_with_own_gradient(x: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """The reshape keeps the bias's gradient out of oneDNN's kernel gradient, which it makes far slower."""

    def gradients(gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, tf.raw_ops.BiasAddGrad(out_backprop=tf.reshape(gradient, (-1, bias.shape[0])))

    return tf.nn.bias_add(x, bias), gradients


def max_kernel_size() -> int:
    """Return the widest kernel that does not need `convolve_wide`."""
    return onednn.MAX_KERNEL_SIZE if _is_for_onednn() else sys.maxsize


def convolve(x: Tensor, kernel: Tensor, stride: int, dilation_rate: tuple[int, int], padding: str) -> Tensor:
    """Convolve rows x 1 x length x channels along their length."""
    if dilation_rate == (1, 1) and _is_for_onednn() and onednn.transposing_pays(x.shape[-1], stride):
        return onednn.convolve_transposing(x, kernel, stride, padding)
    return ops.conv(x, kernel, (1, stride), padding, dilation_rate=dilation_rate)


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Normalise a 4D batch by its own mean and variance, and return those too."""
    values = x.shape[0] * x.shape[2]  # for each channel
    if values == 1:
        # cuDNN's fused kernel would divide by zero, and give NaN for the variance.
        mean, variance = tf.nn.moments(x, (0, 1, 2))
        return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon), mean, variance
    y, mean, variance = tf.compat.v1.nn.fused_batch_norm(x, gamma, beta, epsilon=epsilon)
    # The fused kernel gives the unbiased variance; Keras keeps the biased one.
    return y, mean, variance * ((values - 1) / values)


def repeat(step: Step, arrays: Arrays, progress: Progress, end: Tensor) -> tuple[Arrays | None, Progress]:
    """Loop on the device until the step numbered `end` is the next."""
    (progress,) = tf.while_loop(
        lambda progress: progress.step < end,
        lambda progress: (step(arrays, progress)[1],),
        (progress,),
        parallel_iterations=1,
    )
    return None, progress


def descend(loss: Loss, training: TrainingConfig, variables: Arrays, batch: Batch) -> tuple[Arrays | None, Tensor]:
    """Take one optimiser step, and return the batch's mean loss. The arrays are variables, and change in place."""
    trained, moving = snapshot(variables[:2])
    with tf.GradientTape() as tape:
        tape.watch(trained)
        mean_loss, moving = loss(trained, moving, batch)
    gradients = tape.gradient(mean_loss, trained)
    # An array that the backward pass still reads would be copied before its update.
    with tf.control_dependencies([gradient for gradient in gradients if gradient is not None]):
        powers = [beta**batch.number for beta in ADAM_BETAS]
        for gradient, weights, *slots in zip(gradients, variables.trained, *variables.slots, strict=True):
            if training.weight_decay:
                weights.assign_sub(weights * (batch.rate * training.weight_decay), read_value=False)
            if training.optimizer == "muon" and takes_muon(weights.shape):
                update, velocity = muon_update(gradient, slots[0].value())
                slots[0].assign(velocity, read_value=False)
                weights.assign_sub(batch.rate * update, read_value=False)
            elif gradient is not None:
                _update(training, [variable.handle for variable in (weights, *slots)], gradient, powers, batch.rate)
        for variable, value in zip(variables.moving, moving, strict=True):
            variable.assign(value, read_value=False)
    return None, mean_loss


def _update(
    training: TrainingConfig, handles: list[Tensor], gradient: Tensor, powers: list[Tensor], rate: Tensor
) -> None:
    """Update an array and its slots in one fused pass."""
    fused = tf.raw_ops
    shared = {"var": handles[0], "lr": rate, "grad": gradient}
    if training.optimizer in ("adam", "muon"):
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
    elif training.optimizer == "rmsprop":
        fused.ResourceApplyRMSProp(
            **shared, mom=handles[1], ms=handles[2], rho=RMSPROP_RHO, momentum=training.momentum, epsilon=EPSILON
        )
    elif training.optimizer == "adagrad":
        fused.ResourceApplyAdagrad(**shared, accum=handles[1])
    else:
        fused.ResourceApplyKerasMomentum(**shared, accum=handles[1], momentum=training.momentum)
