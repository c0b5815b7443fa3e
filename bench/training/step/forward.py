"""The forward pass used in a search: the stock model's arithmetic, rearranged to touch less memory.

`x` is rows x 1 x length x channels throughout, the layout of the backends' fast kernels.
"""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from keras import ops

from nas1d.bench.models.keras_model import BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM, SERIES_EPSILON
from nas1d.bench.training.backends.active import backend
from nas1d.bench.training.step.conv_ops import product, product_dtype, separable_product
from nas1d.bench.training.step.types import Tensor
from nas1d.strategies.spaces.blueprint import POOL_SIZE, Block, Blueprint


def training_logits(
    blueprint: Blueprint,
    x: Tensor,
    features: Tensor | None,
    trained: Sequence[Tensor],
    moving: Sequence[Tensor],
    masks: Sequence[Tensor],
    precision: str,
) -> tuple[Tensor, list[Tensor]]:
    """Return a training batch's logits, and the next moving statistics of batch normalisation."""
    weights, dropouts, batch_statistics = iter(trained), iter(masks), []

    def apply(block: Block, x: Tensor) -> Tensor:
        dtype = product_dtype(block, blueprint.training.batch_size, precision)
        inputs, (x, bias) = x, _linear_part(block, x, weights, dtype)
        if block.batch_norm:
            # Normalising cancels the bias, so it only shifts the mean and has no gradient.
            x, mean, variance = backend.batch_norm(x, next(weights), next(weights), BATCH_NORM_EPSILON)
            batch_statistics.extend([mean + bias, variance])
        else:
            x = backend.add_bias(x, bias)
        x = _activate_and_pool(block, x + inputs if block.residual else x)
        if block.dropout:
            x = x * ops.reshape(next(dropouts), (-1, 1, block.out_length, block.width))
        return x

    logits = _through_blocks(blueprint, x, features, apply)
    next_moving = [
        old * BATCH_NORM_MOMENTUM + new * (1 - BATCH_NORM_MOMENTUM)
        for old, new in zip(moving, batch_statistics, strict=True)
    ]
    return logits, next_moving


def inference_logits(
    blueprint: Blueprint, x: Tensor, features: Tensor | None, trained: Sequence[Tensor], moving: Sequence[Tensor]
) -> Tensor:
    """Return a batch's logits in float32, with no dropout and with the moving statistics."""
    weights, statistics = iter(trained), iter(moving)

    def apply(block: Block, x: Tensor) -> Tensor:
        # A plain block's normalisation is folded into its kernel, and any other's into its output.
        is_plain = block.form == "plain"
        scaled, bias = (next(weights), next(weights)) if is_plain else _linear_part(block, x, weights, "float32")
        if block.batch_norm:
            gamma, beta, mean, variance = next(weights), next(weights), next(statistics), next(statistics)
            scale = gamma * ops.rsqrt(variance + BATCH_NORM_EPSILON)
            scaled, bias = scaled * scale, (bias - mean) * scale + beta
        y = backend.add_bias(product(block, x, scaled) if is_plain else scaled, bias)
        return _activate_and_pool(block, y + x if block.residual else y)

    return _through_blocks(blueprint, x, features, apply)


def _through_blocks(
    blueprint: Blueprint, x: Tensor, features: Tensor, apply: Callable[[Block, Tensor], Tensor]
) -> Tensor:
    """Apply each block in order to what it takes, and return the logits."""
    x = _normalised(blueprint, x)
    for block in blueprint.blocks:
        if block.takes == "features":
            features = apply(block, features)
            continue
        if block.takes == "both":
            x = ops.concatenate([ops.reshape(part, (-1, prod(part.shape[1:]))) for part in (x, features)], axis=1)
        x = apply(block, x)
    return ops.reshape(x, (-1, blueprint.shape.outputs))


def _normalised(blueprint: Blueprint, x: Tensor) -> Tensor:
    if blueprint.first_channel:
        x = x[..., blueprint.first_channel :]
    if not blueprint.per_series:
        return x
    x = x - ops.mean(x, axis=2, keepdims=True)
    return x * ops.rsqrt(ops.mean(ops.square(x), axis=2, keepdims=True) + SERIES_EPSILON)


def _linear_part(block: Block, x: Tensor, weights: Iterator[Tensor], dtype: str) -> tuple[Tensor, Tensor]:
    """Return a block's output before its bias is added, and that bias."""
    if block.form == "separable":
        return separable_product(block, x, next(weights), next(weights)), next(weights)
    parts = [(product(branch, x, next(weights), dtype), next(weights)) for branch in block.branches]
    if len(parts) == 1:
        return parts[0]
    return ops.concatenate([y for y, _ in parts], -1), ops.concatenate([bias for _, bias in parts])


def _activate_and_pool(block: Block, x: Tensor) -> Tensor:
    window = (1, POOL_SIZE)
    # Every activation rises with its input, so taking the maximum first halves its work.
    if block.pooling == "max":
        x = ops.max_pool(x, window, window)
    if block.activation != "linear":
        x = (backend.elu if block.activation == "elu" else getattr(ops, block.activation))(x)
    if block.pooling.startswith("global"):
        return (ops.max if block.pooling == "global_max" else ops.mean)(x, axis=2, keepdims=True)
    return ops.average_pool(x, window, window) if block.pooling == "average" else x
