"""A blueprint as a model of stock Keras layers: the form in which networks are saved and finally scored."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.search_rows import Scaling
from nas1d.strategies.spaces.blueprint import POOL_SIZE, Blueprint, Recipe

# Keras's default of 0.99 leaves the moving statistics stale for hundreds of steps, which would
# make every short trial with batch normalisation look bad.
BATCH_NORM_MOMENTUM = 0.9
BATCH_NORM_EPSILON = 1e-3


def build_model(blueprint: Blueprint, scaling: Scaling, target_scaling: Scaling | None = None) -> Any:
    """An untrained model from raw rows to class probabilities, or to a regression's values in their own unit."""
    recipe = blueprint.recipe
    initializers = {"kernel_initializer": recipe.weight_initializer, "bias_initializer": recipe.bias_initializer}
    x = inputs = keras.Input((blueprint.shape.length, blueprint.shape.channels))
    x = layers.Rescaling(scaling.scale.tolist(), scaling.offset.tolist())(x)
    for block in blueprint.blocks:
        if block.kernel is not None:
            x = layers.Conv1D(block.width, block.kernel, block.stride, block.padding, **initializers)(x)
        else:
            x = layers.Dense(block.width, **initializers)(layers.Flatten()(x) if len(x.shape) > 2 else x)
        if block.batch_norm:
            x = layers.BatchNormalization(momentum=BATCH_NORM_MOMENTUM, epsilon=BATCH_NORM_EPSILON)(x)
        if block.activation != "linear":
            x = layers.Activation(block.activation)(x)
        if block.pooling != "none":
            x = {"max": layers.MaxPooling1D, "average": layers.AveragePooling1D}[block.pooling](POOL_SIZE)(x)
        if block.dropout:
            x = layers.Dropout(block.dropout)(x)
    if target_scaling:
        back = target_scaling.inverse()
        return keras.Model(inputs, layers.Rescaling(back.scale.item(), back.offset.item())(x))
    return keras.Model(inputs, layers.Activation("softmax", dtype="float32")(x))


def stock_optimizer(recipe: Recipe) -> Any:
    options = {"learning_rate": recipe.learning_rate} | ({"momentum": recipe.momentum} if recipe.momentum else {})
    return keras.optimizers.get({"class_name": recipe.optimizer, "config": options})


def average_models(models: Sequence[Any]) -> Any:
    if len(models) == 1:
        return models[0]
    inputs = keras.Input(models[0].input_shape[1:])
    return keras.Model(inputs, layers.Average()([model(inputs) for model in models]))


def predict(model: Any, x: Floats, rows: Indices, batch_size: int) -> Floats:
    batches = (x[rows[start : start + batch_size]] for start in range(0, len(rows), batch_size))
    return np.concatenate([np.asarray(model(batch, training=False)) for batch in batches])
