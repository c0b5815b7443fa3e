"""Measures what a strategy needs to pick its first windows: the rows' length, bandwidth and alignment."""

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.padding import unpadded_lengths
from nas1d.strategies.spaces.space import SignalSummary

_ROWS_SAMPLED = 200
_MAX_SAMPLES = 2**13  # of each row
_SEGMENT = 256
_POWER_KEPT = 0.99
_MIN_SHARED_VARIANCE = 0.02  # of rows that count as aligned


def summarise_signals(inputs: Inputs) -> SignalSummary:
    """Measure some evenly spaced rows."""
    chosen = np.unique(np.linspace(0, len(inputs) - 1, _ROWS_SAMPLED).astype(np.int64))
    lengths = unpadded_lengths(inputs, chosen)
    rows = [inputs.row(row)[: min(length, _MAX_SAMPLES)] for row, length in zip(chosen, lengths, strict=True)]
    long_rows = [_standardised(row) for row in rows if len(row) >= _SEGMENT]
    return SignalSummary(
        median_length=int(np.median(lengths)),
        mean_length=float(lengths.mean()),
        longest=inputs.longest,
        channels=inputs.channels,
        oversampling=_oversampling(long_rows) if long_rows else 1.0,
        is_aligned=_is_aligned(long_rows) if long_rows else True,
    )


def _standardised(row: Floats) -> Floats:
    centred = row - row.mean(axis=0, dtype=np.float64)
    return np.asarray(centred / (centred.std() or 1), np.float32)


def _oversampling(rows: list[Floats]) -> float:
    """Return how many times lower the sampling rate could be, and still hold nearly all of a usual row's power."""
    power = np.cumsum(np.median([_spectrum(row) for row in rows], axis=0))
    return (len(power) - 1) / max(1, int(np.searchsorted(power, _POWER_KEPT * power[-1])))


def _spectrum(row: Floats) -> Floats:
    """Return each frequency's share of a row's power. Each segment loses its trend, such as a baseline's wander."""
    segments = row[: len(row) // _SEGMENT * _SEGMENT].T.reshape(-1, _SEGMENT).T
    trends = np.vander(np.linspace(-1, 1, _SEGMENT), 2)
    level = segments - trends @ (np.linalg.pinv(trends) @ segments)
    power = np.square(np.abs(np.fft.rfft(level.T * np.hanning(_SEGMENT)))).sum(axis=0)
    return np.asarray(power / (power.sum() or 1))


def _is_aligned(rows: list[Floats]) -> bool:
    """Return whether the rows share a shape from their start, so that it matters when in a row something happens."""
    length = int(np.quantile([len(row) for row in rows], 0.25, method="lower"))
    starts = np.stack([_standardised(row[:length]) for row in rows if len(row) >= length])
    # The mean of n unrelated rows has 1/n of their variance by chance.
    return bool(np.square(starts.mean(axis=0)).mean() - 1 / len(starts) > _MIN_SHARED_VARIANCE)
