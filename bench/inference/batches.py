"""Feeds rows to a saved Keras model, in batches of few shapes, since a backend may compile a program for each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.training.batches import even_batches, even_size

# Tracing a model halves the time of each batch, but takes as long as some tens of them.
_MIN_BATCHES_TO_TRACE = 32
# Rows share a padded length if theirs differ by less than this factor.
_LENGTH_STEP = 2**0.25
_MAX_BATCH_ROWS = 512


def traced(model: Any) -> Callable[[Any], Any]:
    """Return a function that predicts a batch quickly, from its second call on."""
    from nas1d.bench.training.backends.active import backend

    return backend.traced_model(model)


def predict_rows(
    model: Any,
    inputs: Inputs,
    rows: Indices,
    max_batch_rows: int,
    at_length: int,
    predict: Callable[[Any], Any] | None = None,
) -> Floats:
    """Return a model's outputs for these rows. `max_batch_rows` is for rows of `at_length` samples.

    `predict` is the `traced` model, from a caller that comes again and again.
    """
    # Only a process that has loaded a model gets here, so this import costs nothing.
    from nas1d.bench.training.backends.active import backend

    signal_shape = model.input_shape if inputs.features is None else model.input_shape[0]
    if signal_shape[1] is None:
        batches = _batches_by_length(inputs, rows, max_samples=max_batch_rows * at_length)
        is_worth_tracing = inputs.lengths[rows].sum() >= _MIN_BATCHES_TO_TRACE * max_batch_rows * at_length
    else:
        batches = _whole_batches(inputs, rows, max_batch_rows)
        is_worth_tracing = len(rows) >= _MIN_BATCHES_TO_TRACE * max_batch_rows
    is_traced = backend.ALWAYS_XLA or is_worth_tracing
    predict = predict or (traced(model) if is_traced else partial(model, training=False))
    outputs = np.empty((len(rows), model.output_shape[-1]), np.float32)
    for batch, count, x in batches:
        given = x if inputs.features is None else [x, inputs.features[rows[batch]]]
        outputs[batch[:count]] = np.asarray(predict(given))[:count]
    return outputs


def _whole_batches(inputs: Inputs, rows: Indices, max_rows: int) -> Iterator[tuple[Indices, int, Floats]]:
    """Yield each batch's positions among `rows`, how many of them are its own, and its signals."""
    for batch, count in _even_batches(np.arange(len(rows)), max_rows):
        yield batch, count, inputs.batch(rows[batch])


def _batches_by_length(inputs: Inputs, rows: Indices, max_samples: int) -> Iterator[tuple[Indices, int, Floats]]:
    """Yield the same for rows of similar length together, padded with NaN."""
    lengths = inputs.lengths[rows]
    groups = np.ceil(np.log(lengths) / np.log(_LENGTH_STEP))
    for group in np.unique(groups):
        positions = np.flatnonzero(groups == group)
        longest = lengths[positions].max()
        max_rows = min(_MAX_BATCH_ROWS, max(1, max_samples // longest))
        for batch, count in _even_batches(positions, max_rows):
            x = np.full((len(batch), longest, inputs.channels), np.nan, np.float32)
            for padded, position in zip(x, batch, strict=True):
                padded[: lengths[position]] = inputs.row(rows[position])
            yield batch, count, x


def _even_batches(positions: Indices, max_rows: int) -> Iterator[tuple[Indices, int]]:
    return zip(*even_batches(positions, even_size([len(positions)], max_rows)), strict=True)
