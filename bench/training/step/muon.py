"""Muon (Jordan et al. 2024) for convolution kernels: momentum, with all directions of the update made equally large.

Its step is scaled to the size of Adam's (Liu et al. 2025), so the other weights take Adam's at the same learning rate.
"""

from math import sqrt

from keras import ops

from nas1d.bench.training.step.types import Tensor

MOMENTUM = 0.9
_ADAM_STEP_SIZE = 0.2  # the usual root mean square of Adam's update
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 3  # the usual five take a tenth of a small network's step, and learn no faster
_MIN_SIDE = 16  # a thinner kernel has too few directions to gain


def takes_muon(shape: tuple[int, ...]) -> bool:
    """Return whether an array of this shape is a convolution's kernel that Muon updates."""
    return len(shape) == 3 and min(shape[0] * shape[1], shape[2]) >= _MIN_SIDE


def muon_update(gradient: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
    """Return what to subtract from a kernel at a learning rate of 1, and its next velocity."""
    velocity = MOMENTUM * velocity + gradient
    matrix = ops.reshape(gradient + MOMENTUM * velocity, (-1, gradient.shape[-1]))
    size = _ADAM_STEP_SIZE * sqrt(max(matrix.shape))
    return size * ops.reshape(_orthogonalised(matrix), gradient.shape), velocity


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Move a matrix's singular values to about 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix * ops.rsqrt(ops.sum(ops.square(matrix)) + 1e-24)
    for _ in range(_ITERATIONS):
        gram = ops.transpose(matrix) @ matrix
        matrix = linear * matrix + matrix @ (cubic * gram + quintic * (gram @ gram))
    return matrix
