"""Tracks which parts of a chunk can be read, in blocks of about a second."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.annotation.episodes import Episode, runs_of
from nas1d.bench.data.arrays import Mask

_MIN_BLOCK_SAMPLES = 10
_MAX_BAD_SHARE = 0.1  # of a block; a few clipped peaks or lost samples hide no rhythm


def block_seconds(rate: float) -> int:
    """Return the length of a block, which is a second unless the signal is very slow."""
    return ceil(_MIN_BLOCK_SAMPLES / rate)


class Readability:
    """Holds why each block from `start_s` to `end_s` cannot be read, or an empty text. The first reason stays."""

    def __init__(self, start_s: float, end_s: float, rate: float) -> None:
        step = block_seconds(rate)
        # What is left at the end joins the last block.
        self._edges = np.append(start_s + step * np.arange(max(1, int((end_s - start_s) // step))), end_s)
        self._reasons = np.full(len(self._edges) - 1, "", object)

    def mark_samples(self, is_bad: Mask, rate: float, reason: str) -> None:
        """Mark the blocks in which too many of one lead's samples are bad."""
        edges = np.minimum(np.rint((self._edges - self._edges[0]) * rate).astype(np.int64), len(is_bad))
        counts = np.diff(np.flatnonzero(is_bad).searchsorted(edges))
        self._reasons[(counts > _MAX_BAD_SHARE * np.diff(edges)) & (self._reasons == "")] = reason

    def mark(self, start_s: float, end_s: float, reason: str) -> None:
        """Mark the blocks that this time touches."""
        blocks = self._reasons[slice(*self._blocks(start_s, end_s))]
        blocks[blocks == ""] = reason

    def are_readable(self, starts_s: NDArray[np.float64], ends_s: NDArray[np.float64]) -> Mask:
        """Return which of these times touch no marked block."""
        marked = np.r_[0, np.cumsum(self._reasons != "")]
        firsts, ends = self._blocks(starts_s, ends_s)
        return np.asarray(marked[ends] == marked[firsts])

    def readable(self, bridged_s: float = 0.0) -> list[tuple[float, float]]:
        """Return the start and end of each readable run. Those with less than `bridged_s` between them are joined."""
        spans: list[tuple[float, float]] = []
        for first, end in runs_of(self._reasons == ""):
            start_s, end_s = self._edges[[first, end]].tolist()
            if spans and start_s - spans[-1][1] < bridged_s:
                start_s = spans.pop()[0]
            spans.append((start_s, end_s))
        return spans

    def unreadable(self) -> Iterator[Episode]:
        """Yield each run of blocks that has one reason, with that reason as its label."""
        changes = np.flatnonzero(self._reasons[1:] != self._reasons[:-1]) + 1
        for first, end in pairwise([0, *changes, len(self._reasons)]):
            if self._reasons[first]:
                yield Episode(self._reasons[first], float(self._edges[first]), float(self._edges[end]))

    def _blocks(
        self, start_s: float | NDArray[np.float64], end_s: float | NDArray[np.float64]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the first block that a time touches, and the one after its last. Rounding touches none."""
        slack = 1e-6
        return self._edges[1:].searchsorted(start_s + slack), self._edges[:-1].searchsorted(end_s - slack)
