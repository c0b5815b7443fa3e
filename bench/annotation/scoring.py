"""Applies a model to the rows of a chunk."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from nas1d.bench.annotation.framing import Framing, row_starts
from nas1d.bench.annotation.joining import Scores
from nas1d.bench.annotation.reading.chunks import Chunk
from nas1d.bench.annotation.reading.pieces import BeatRows, Run
from nas1d.bench.annotation.window_networks import WindowNetworks
from nas1d.bench.inference.batches import traced
from nas1d.bench.inference.model import Model


class ChunkScorer:
    """Scores beats and runs of signal. Keras loads with the first of them, while further chunks are being read."""

    def __init__(self, model: Model, framing: Framing) -> None:
        self._model = model
        self._framing = framing

    @cached_property
    def _networks(self) -> WindowNetworks | None:
        return WindowNetworks.of(self._model, self._framing.length)

    @cached_property
    def _predict(self) -> Callable[[Any], Any]:
        return traced(self._model.keras_model)

    def score(self, chunk: Chunk, piece: BeatRows | Run) -> Scores:
        """Return the scores of the rows whose middle lies in the chunk itself, and not in its margins."""
        if isinstance(piece, BeatRows):
            return Scores(piece.peaks, self._model.outputs(piece.inputs, self._predict))
        framing, samples = self._framing, piece.samples
        offset = round(piece.start_s * framing.config.rate)
        hop = self._networks.hop if self._networks else max(1, framing.length // 2)
        starts = row_starts(len(samples), framing.length, hop, offset)
        middles = (offset + starts + min(framing.length, len(samples)) / 2) / framing.config.rate
        is_own = chunk.holds(middles)
        if not is_own.any():
            return Scores.join([], len(self._model.classes))
        if self._networks:
            probabilities = self._networks.probabilities(samples, offset, starts[is_own], framing.length)
        else:
            probabilities = self._model.outputs(piece.inputs(self._model, framing, starts[is_own]), self._predict)
        return Scores(middles[is_own], np.asarray(probabilities))
