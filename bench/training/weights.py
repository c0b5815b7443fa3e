"""A network's weights as flat vectors, so that one operation updates or copies them all."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import keras
import numpy as np

from nas1d.bench.data.dataset import Floats
from nas1d.strategies.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Blueprint


class Weights(NamedTuple):
    trained: Floats
    moving: Floats  # batch normalisation's means and variances


class Piece(NamedTuple):
    shape: tuple[int, ...]
    initializer: str
    trained: bool = True

    @property
    def size(self) -> int:
        return prod(self.shape)


def layout(blueprint: Blueprint) -> Iterator[Piece]:
    """The arrays of the stock model, in its order."""
    for block in blueprint.blocks:
        window = () if block.kernel is None else (block.kernel,)
        yield Piece((*window, block.inputs, block.width), blueprint.recipe.weight_initializer)
        yield Piece((block.width,), blueprint.recipe.bias_initializer)
        if block.batch_norm:
            yield from (Piece((block.width,), name) for name in ("ones", "zeros"))
            yield from (Piece((block.width,), name, trained=False) for name in ("zeros", "ones"))


def initial_weights(blueprint: Blueprint, seed: int) -> Weights:
    arrays: dict[bool, list[Floats]] = {True: [], False: [np.empty(0, np.float32)]}
    for index, piece in enumerate(layout(blueprint)):
        options = {} if piece.initializer in ("zeros", "ones") else {"seed": derive_seed(seed, "weights", index)}
        initializer = keras.initializers.get({"class_name": piece.initializer, "config": options})
        arrays[piece.trained].append(np.asarray(initializer(piece.shape)).ravel())
    return Weights(np.concatenate(arrays[True]), np.concatenate(arrays[False]))


def stock_arrays(blueprint: Blueprint, weights: Weights) -> list[Floats]:
    """The weights as `keras.Model.set_weights` takes them."""
    unread = {True: weights.trained, False: weights.moving}
    arrays = []
    for piece in layout(blueprint):
        array, unread[piece.trained] = np.split(unread[piece.trained], [piece.size])
        arrays.append(array.reshape(piece.shape))
    return arrays
