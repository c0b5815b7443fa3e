"""Holds rows of any lengths end to end, so that memory follows the samples that exist."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nas1d.bench.data.arrays import Floats, Indices, require_within_limit, thread_pool
from nas1d.bench.data.row_summary import RowSummary, summarise
from nas1d.strategies.core.errors import InputError

_VALUES_IN_CACHE = 2**17


class Signals:
    """Holds rows end to end: `samples` is all their samples x channels, and `lengths` counts each row's."""

    def __init__(self, samples: Floats, lengths: Indices) -> None:
        self.samples = samples
        self.lengths = lengths
        self.longest = int(lengths.max())
        self._summary: RowSummary | None = None

    @staticmethod
    def of(x: "NDArray[Any] | Signals") -> "Signals":
        """Return rows x length, or rows x length x channels, as signals. Plain float32 values are not copied."""
        if isinstance(x, Signals):
            return x
        values = _as_floats(x)
        if x.ndim not in (2, 3) or x.size == 0:
            raise InputError(f"x must be rows x length, or rows x length x channels; its shape is {x.shape}")
        rows, length = x.shape[:2]
        return Signals(values.reshape(rows * length, -1), np.full(rows, length))

    @staticmethod
    def in_own_precision(x: "NDArray[Any] | Signals") -> "Signals":
        """Return rows x length x channels as signals of the same type, such as a regression's float64 labels."""
        return x if isinstance(x, Signals) else Signals(x.reshape(-1, x.shape[2]), np.full(len(x), x.shape[1]))

    @staticmethod
    def of_samples(x: NDArray[Any], lengths: NDArray[Any]) -> "Signals":
        """Check samples x channels, or the samples of one channel, against the rows' lengths."""
        if lengths.dtype.kind not in "iuf" or not ((lengths >= 1) & (lengths == np.floor(lengths))).all():
            raise InputError("lengths must give each row's number of samples, as whole numbers from 1")
        if (total := lengths.sum(dtype=np.float64)) != len(x) or x.size == 0:
            raise InputError(
                f"its lengths add up to {total:,.0f} samples, and x has the shape {x.shape}; "
                "x must hold the rows end to end, as samples x channels"
            )
        return Signals(_as_floats(x).reshape(len(x), -1), lengths.astype(np.int64))

    @staticmethod
    def of_any(x: "ArrayLike | Signals") -> "Signals":
        """Return what a caller gave as signals: an array, or a sequence of rows that may differ in length."""
        if isinstance(x, Signals):
            return x
        try:
            array = np.asarray(x)
        except ValueError:  # its rows differ in shape
            return Signals.of_rows(cast(Iterable[ArrayLike], x))
        holds_rows = array.dtype.hasobject and array.ndim == 1 and len(array) > 0
        return Signals.of_rows(array) if holds_rows else Signals.of(array)

    @staticmethod
    def of_rows(x: Iterable[ArrayLike]) -> "Signals":
        """Join rows that are each a length, or a length x channels."""
        try:
            rows = [np.asarray(row) for row in x]
        except ValueError as error:
            raise InputError("the channels of a row of x differ in length; pad the shorter ones with NaN") from error
        for index, row in enumerate(rows):
            if row.ndim not in (1, 2) or row.size == 0:
                raise InputError(f"row {index} of x must be length, or length x channels; its shape is {row.shape}")
            if row.size // len(row) != rows[0].size // len(rows[0]):
                raise InputError(
                    f"row {index} of x has the shape {row.shape}, and row 0 has {rows[0].shape}; "
                    "each must be length x channels, with the same channels"
                )
        return Signals.join([row[None] for row in rows])

    @staticmethod
    def join(pieces: "list[Floats] | list[Signals]") -> "Signals":
        """Join signals, or arrays of rows x length x channels. It empties `pieces`, so that nothing is held twice."""
        parts = [Signals.of(piece) for piece in pieces if len(piece)]
        pieces.clear()
        lengths = np.concatenate([part.lengths for part in parts])
        shape = (int(lengths.sum()), parts[0].channels)
        require_within_limit(shape)
        samples, end = np.empty(shape, np.float32), shape[0]
        while parts:
            part = parts.pop().samples
            samples[end - len(part) : end] = part
            end -= len(part)
        return Signals(samples, lengths)

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.lengths)

    @cached_property
    def starts(self) -> Indices:
        """Return where each row starts in `samples`."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def channels(self) -> int:
        """Return the number of channels."""
        return int(self.samples.shape[1])

    @property
    def is_rectangular(self) -> bool:
        """Return whether every row is as long as `longest`."""
        return len(self.samples) == len(self) * self.longest

    @property
    def summary(self) -> RowSummary:
        """Return each row's extremes and moments, which are computed once."""
        if self._summary is None:
            self._summary = RowSummary(*self.measure(summarise, np.arange(len(self))))
        return self._summary

    def with_channels(self, order: list[int] | slice) -> "Signals":
        """Return these channels of every row."""
        return Signals(np.ascontiguousarray(self.samples[:, order]), self.lengths)

    def row(self, index: int) -> Floats:
        """Return one row as length x channels, without copying it."""
        start = self.starts[index]
        return self.samples[start : start + self.lengths[index]]

    def padded(self, rows: Indices, length: int) -> Floats:
        """Return a copy of these rows as rows x length x channels. A shorter row repeats its last sample."""
        if self.is_rectangular and length == self.longest:
            return self.samples.reshape(len(self), length, -1)[rows]
        x = np.empty((len(rows), length, self.channels), self.samples.dtype)
        for padded, index in zip(x, rows.tolist(), strict=True):
            row = self.row(index)[:length]
            padded[: len(row)], padded[len(row) :] = row, row[-1]
        return x

    def blocks(self, rows: Indices, lengths: Indices | None = None) -> Iterator[tuple[Indices, Floats]]:
        """Yield these rows a few of one length at a time: their places in `rows`, and a copy of them.

        Given `lengths`, each row is cut or padded to its own.
        """
        for places, length in self._groups(rows, lengths):
            yield places, self.padded(rows[places], length)

    def measure(
        self, function: Callable[[Floats], NDArray[np.float64]], rows: Indices, lengths: Indices | None = None
    ) -> NDArray[np.float64]:
        """Apply a function to the `blocks`, on several cores. It returns measures x rows x channels, as this does."""
        groups = list(self._groups(rows, lengths))
        with thread_pool() as threads:
            results = list(threads.map(lambda group: function(self.padded(rows[group[0]], group[1])), groups))
        return np.concatenate(results, axis=1)[:, np.argsort(np.concatenate([places for places, _ in groups]))]

    def _groups(self, rows: Indices, lengths: Indices | None) -> Iterator[tuple[Indices, int]]:
        """Yield places in `rows` whose rows have one length and take little memory, with that length."""
        lengths = self.lengths[rows] if lengths is None else lengths
        order = np.argsort(lengths, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(rows) else ():
            length = int(lengths[group[0]])
            size = max(1, _VALUES_IN_CACHE // (length * self.channels))
            for start in range(0, len(group), size):
                yield group[start : start + size], length

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays of an .npz file: `x` as rows x length x channels, or else end to end with `lengths`."""
        if self.is_rectangular:
            return {"x": self.samples.reshape(len(self), self.longest, -1)}
        return {"x": self.samples, "lengths": self.lengths}


def _as_floats(x: NDArray[Any]) -> Floats:
    if x.dtype.hasobject:  # as pandas often holds numbers, with None for a gap
        with suppress(TypeError, ValueError):
            x = x.astype(np.float64)
    if x.dtype.kind not in "biuf":
        raise InputError(f"x must hold real numbers, not {x.dtype}")
    # A value that overflows is refused later, as an infinite one.
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(x, np.float32)
