"""The forward pass used in training: the stock model's arithmetic, on flat weights."""

from collections.abc import Iterator, Sequence
from typing import Any

from keras import ops

from nas1d.bench.training.backend import backend
from nas1d.bench.training.model import BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM
from nas1d.bench.training.weights import layout
from nas1d.strategies.spaces.blueprint import POOL_SIZE, Block, Blueprint

Tensor = Any


def forward(
    blueprint: Blueprint, x: Tensor, trained: Tensor, moving: Tensor, masks: Sequence[Tensor] | None
) -> tuple[Tensor, Tensor]:
    """Return the logits and the next moving statistics. Dropout masks are given in training only.

    `x` is rows x 1 x length x channels throughout, the layout of the backends' fast kernels.
    """
    weights, statistics = (_unpack(blueprint, trained, True), _unpack(blueprint, moving, False))
    dropouts = iter(masks or ())
    seen = []
    for block in blueprint.blocks:
        x = _linear(block, x, next(weights)) + next(weights)
        if block.batch_norm:
            gamma, beta = next(weights), next(weights)
            if masks is None:
                x = ops.batch_normalization(x, next(statistics), next(statistics), -1, beta, gamma, BATCH_NORM_EPSILON)
            else:
                x, mean, variance = backend.batch_norm(x, gamma, beta, BATCH_NORM_EPSILON)
                seen += [mean, variance]
        if block.activation != "linear":
            x = getattr(ops, block.activation)(x)
        if block.pooling != "none":
            x = getattr(ops, f"{block.pooling}_pool")(x, (1, POOL_SIZE), (1, POOL_SIZE))
        if block.dropout and masks is not None:
            x = x * ops.reshape(next(dropouts), (-1, 1, block.out_length, block.width))
    if seen:
        moving = moving * BATCH_NORM_MOMENTUM + ops.concatenate(seen) * (1 - BATCH_NORM_MOMENTUM)
    return ops.reshape(x, (-1, blueprint.shape.outputs)), moving


def _unpack(blueprint: Blueprint, vector: Tensor, trained: bool) -> Iterator[Tensor]:
    pieces = [piece for piece in layout(blueprint) if piece.trained == trained]
    for piece, part in zip(pieces, backend.split(vector, [piece.size for piece in pieces]), strict=True):
        yield part if len(piece.shape) == 1 else ops.reshape(part, piece.shape)


def _linear(block: Block, x: Tensor, kernel: Tensor) -> Tensor:
    if block.kernel is None:
        return ops.reshape(ops.matmul(ops.reshape(x, (-1, block.inputs)), kernel), (-1, 1, 1, block.width))
    return ops.conv(x, ops.expand_dims(kernel, 0), (1, block.stride), block.padding)
