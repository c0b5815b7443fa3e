"""Records what a model's training rows were like, and says why a new row is too unlike them to be scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Texts
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.padding import unpadded_lengths
from nas1d.bench.data.wild_cells import SIGNAL_MARGIN, wild_rows

OTHER_SCALE, OTHER_LEVEL = "on another scale", "at another level"
_TRIMMED_SHARE = 0.01  # at each end of a range
_MIN_ROWS_TO_TRIM = 10
# So many rows of a class with wild cells, and such a share of it, show that they belong to the class.
_MIN_WILD_ROWS, _MIN_WILD_SHARE = 3, 0.1
_MAX_VALUES_MEASURED, _MIN_ROWS_MEASURED = 2**25, 300  # in all, and of each stratum
_MIN_DETAIL = 0.5  # of the least that is usual
# Of a usual span. A long row's span is that of its tallest peaks, and a far smaller offset already misleads a network.
_LONG_ROW_LEVELS = 0.2
_ROUNDING = 4 * np.finfo(np.float32).eps


@dataclass(frozen=True)
class Tolerance:
    """Says how far outside the usual ranges a row may lie."""

    span_factor: float
    level_widths: float


# One row may be an extreme case. If most rows lie even a little way out, they were recorded or converted otherwise.
FOR_ONE_ROW = Tolerance(span_factor=10, level_widths=2)
FOR_MOST_ROWS = Tolerance(span_factor=2, level_widths=0.5)


@dataclass(frozen=True)
class Measures:
    """Holds three numbers that describe each row and channel."""

    spans: NDArray[np.float64]  # the highest value less the lowest
    levels: NDArray[np.float64]  # the median
    details: NDArray[np.float64]  # the share of samples at which it bends; gaps and padding are straight lines

    @classmethod
    def of(cls, inputs: Inputs, rows: Indices, lengths: Indices, longest: int) -> "Measures":
        """Measure these rows at the `lengths_seen` by a model whose longest training row had `longest` samples."""
        return cls(*inputs.measure(partial(_measure_in_windows, length=longest), rows, lengths))


@dataclass(frozen=True)
class UsualRows:
    """Holds, for each channel, the ranges that contain nearly all the training rows of every class."""

    spans: list[list[float]]  # of the rows that are not flat
    levels: list[list[float]]
    min_details: list[float]

    @classmethod
    def of(cls, inputs: Inputs, strata: Indices, any_length: bool = False) -> "UsualRows":
        """Measure the training rows, or a sample of very many, but for the odd ones with a wild cell."""
        is_wild = np.isin(np.arange(len(inputs)), wild_rows(inputs, SIGNAL_MARGIN)[0])
        sizes = np.bincount(strata)
        is_typical = np.bincount(strata, is_wild) >= np.maximum(_MIN_WILD_ROWS, _MIN_WILD_SHARE * sizes)
        rows = np.flatnonzero(~is_wild | is_typical[strata] | is_wild.all())
        lengths = lengths_seen(inputs, any_length)
        rows = _sample_of(rows, strata, share=_MAX_VALUES_MEASURED / (int(lengths.sum()) * inputs.channels))
        measures, strata = Measures.of(inputs, rows, lengths[rows], inputs.longest), strata[rows]
        spans, levels, details = [], [], []
        for channel in range(inputs.channels):
            varies = measures.spans[:, channel] > 0
            spans.append(_usual_range(measures.spans[varies, channel], strata[varies]))
            low, high = _usual_range(measures.levels[:, channel], strata)
            # Rows that were all centred would leave no room at all.
            min_width = float(np.median(measures.spans[:, channel])) * (_LONG_ROW_LEVELS if any_length else 1)
            room = max(0.0, min_width - (high - low)) / 2
            levels.append([low - room, high + room])
            details.append(_usual_range(measures.details[:, channel], strata)[0])
        return cls(spans, levels, details)

    def reasons(self, measures: Measures, names: Sequence[str], tolerance: Tolerance) -> Texts:
        """Return why each row is unlike the training rows, or an empty text. The words before a colon are its kind."""
        spans, levels, details = measures.spans, measures.levels, measures.details
        (low_span, high_span), (low_level, high_level) = np.transpose(self.spans), np.transpose(self.levels)
        min_details, factor = np.array(self.min_details), tolerance.span_factor
        room = tolerance.level_widths * (high_level - low_level)
        is_flat = (spans == 0) & (min_details > 0)
        is_empty = details < _MIN_DETAIL * min_details
        is_off_scale = (spans > 0) & ((spans > factor * high_span) | (factor * spans < low_span))
        is_off_level = (spans > 0) & ((levels < low_level - room) | (levels > high_level + room))
        # A channel that never varied in training may hold anything.
        faults = np.stack([is_flat, is_empty, is_off_scale, is_off_level], axis=1) & (high_span > 0)
        reasons = np.full(len(spans), "", object)
        for row in np.flatnonzero(faults.any(axis=(1, 2))):
            kind, channel = np.argwhere(faults[row])[0]
            reasons[row] = (
                f"flat signal: {names[channel]} does not vary",
                f"nearly empty: {1 - details[row, channel]:.0%} of {names[channel]} is missing or a straight line",
                f"{OTHER_SCALE}: {names[channel]} spans {spans[row, channel]:.3g}, "
                f"and the training rows {low_span[channel]:.3g} to {high_span[channel]:.3g}",
                f"{OTHER_LEVEL}: {names[channel]} lies around {levels[row, channel]:.3g}, "
                f"and the training rows around {low_level[channel]:.3g} to {high_level[channel]:.3g}",
            )[kind]
        return reasons.astype(str)


def lengths_seen(inputs: Inputs, any_length: bool) -> Indices:
    """Return how much of each row a model sees. One of any length ignores padding, and one of whole rows needs it."""
    return unpadded_lengths(inputs, np.arange(len(inputs))) if any_length else np.full(len(inputs), inputs.longest)


def shortest_seen(inputs: Inputs) -> int:
    """Return the length of the shortest row without any padding. A flat row has no length to speak of."""
    lengths = lengths_seen(inputs, any_length=True)
    return int(lengths[lengths > 1].min(initial=inputs.longest))


def _sample_of(rows: Indices, strata: Indices, share: float) -> Indices:
    """Return about this share of each stratum's rows, evenly spaced. A small stratum stays whole."""
    kept = []
    for stratum in np.unique(strata[rows]):
        members = rows[strata[rows] == stratum]
        count = min(len(members), max(_MIN_ROWS_MEASURED, ceil(share * len(members))))
        kept.append(members[np.arange(count) * len(members) // count])
    return np.sort(np.concatenate(kept))


def _measure_in_windows(x: Floats, length: int) -> NDArray[np.float64]:
    """Measure a row that is longer than any in training by its typical stretch, since extremes grow with length."""
    if x.shape[1] <= length:
        return _measure(x)
    starts = np.linspace(0, x.shape[1] - length, ceil(x.shape[1] / length)).astype(int)
    return np.asarray(np.median([_measure(x[:, start : start + length]) for start in starts], axis=0))


def _measure(block: Floats) -> NDArray[np.float64]:
    # NumPy reduces the last axis many times as fast as a middle one, and sorts faster than it finds a median.
    x = np.ascontiguousarray(block.transpose(0, 2, 1))
    ordered, sizes, length = np.sort(x), np.abs(x), x.shape[2]
    with np.errstate(over="ignore", invalid="ignore"):
        bends = np.abs(np.diff(x, 2)) > _ROUNDING * np.maximum(sizes[:, :, :-2], sizes[:, :, 2:])
        medians = ordered[:, :, (length - 1) // 2 : length // 2 + 1].mean(axis=2)
    spans = ordered[:, :, -1].astype(np.float64) - ordered[:, :, 0]
    return np.stack([spans, medians, bends.sum(axis=2, dtype=np.int32) / max(1, bends.shape[2])])


def _usual_range(values: NDArray[np.float64], strata: Indices) -> list[float]:
    """Return the range that holds every stratum's usual values, so that a rare class is not taken for odd."""
    ranges = []
    for stratum in np.unique(strata):
        ordered = np.sort(values[strata == stratum])
        trimmed = ceil(_TRIMMED_SHARE * len(ordered)) if len(ordered) >= _MIN_ROWS_TO_TRIM else 0
        ranges.append([ordered[trimmed], ordered[-1 - trimmed]])
    return [float(np.min(ranges)), float(np.max(ranges))] if ranges else [0.0, 0.0]
