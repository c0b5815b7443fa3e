"""The forward pass used in a search: the stock model's arithmetic, rearranged to touch less memory.

`x` is rows x 1 x length x channels throughout, the layout of the backends' fast kernels.
"""

from collections.abc import Sequence

from keras import ops

from nas1d.bench.training.backend import backend
from nas1d.bench.training.model import BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM
from nas1d.bench.training.products import product, product_dtype
from nas1d.bench.training.stepping import Tensor
from nas1d.strategies.spaces.blueprint import POOL_SIZE, Block, Blueprint


def training_logits(
    blueprint: Blueprint,
    x: Tensor,
    trained: Sequence[Tensor],
    moving: Sequence[Tensor],
    masks: Sequence[Tensor],
    precision: str,
) -> tuple[Tensor, list[Tensor]]:
    """Returns the next moving statistics too."""
    weights, dropouts, seen = iter(trained), iter(masks), []
    for block in blueprint.blocks:
        dtype = product_dtype(block, blueprint.recipe.batch_size, precision)
        x, bias = product(block, x, next(weights), dtype), next(weights)
        if block.batch_norm:
            # Normalising cancels the bias, so it only shifts the mean and has no gradient.
            x, mean, variance = backend.batch_norm(x, next(weights), next(weights), BATCH_NORM_EPSILON)
            seen += [mean + bias, variance]
        else:
            x = backend.add_bias(x, bias)
        x = _activate_and_pool(block, x)
        if block.dropout:
            x = x * ops.reshape(next(dropouts), (-1, 1, block.out_length, block.width))
    next_moving = [
        old * BATCH_NORM_MOMENTUM + new * (1 - BATCH_NORM_MOMENTUM) for old, new in zip(moving, seen, strict=True)
    ]
    return ops.reshape(x, (-1, blueprint.shape.outputs)), next_moving


def inference_logits(blueprint: Blueprint, x: Tensor, trained: Sequence[Tensor], moving: Sequence[Tensor]) -> Tensor:
    weights, statistics = iter(trained), iter(moving)
    for block in blueprint.blocks:
        kernel, bias = next(weights), next(weights)
        if block.batch_norm:
            gamma, beta, mean, variance = next(weights), next(weights), next(statistics), next(statistics)
            scale = gamma * ops.rsqrt(variance + BATCH_NORM_EPSILON)
            kernel, bias = kernel * scale, (bias - mean) * scale + beta
        x = _activate_and_pool(block, backend.add_bias(product(block, x, kernel), bias))
    return ops.reshape(x, (-1, blueprint.shape.outputs))


def _activate_and_pool(block: Block, x: Tensor) -> Tensor:
    window = (1, POOL_SIZE)
    # Every activation rises with its input, so taking the maximum first halves its work.
    if block.pooling == "max":
        x = ops.max_pool(x, window, window)
    if block.activation != "linear":
        x = (backend.elu if block.activation == "elu" else getattr(ops, block.activation))(x)
    return ops.average_pool(x, window, window) if block.pooling == "average" else x
