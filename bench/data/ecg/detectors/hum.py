"""Finds where a lead has nothing but mains hum, as it does when an electrode is off.

An ECG under strong hum is not marked, since a filter recovers it.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from nas1d.bench.data.arrays import Floats, Indices, Mask
from nas1d.bench.data.ecg.leads import MILLIVOLTS, Lead, is_ecg

_MAINS_HZ = (50, 60)
_MAINS_DRIFT = 0.005  # of its frequency
_ALIASED_HARMONICS = 5  # those above are too weak to matter once they fold back
_MIN_ALIAS_HZ = 15  # a tone below this could be ventricular fibrillation
_LINE_HZ = 2.0  # how far a tone spreads to either side in a block's spectrum
_HEART_HZ = (4, 30)
_MIN_RATE = 90
_BLOCK_SECONDS, _STEP_SECONDS, _MIN_SECONDS = 2.5, 1.0, 1.0
_TAPER = 0.1  # the share of a block that fades at each end
_WANDER_DEGREE = 5
_BLOCKS_AT_ONCE = 512

_MIN_HUM_RATIO = 2  # of the hum's amplitude to that of the heart's band
_SCREEN_MARGIN = 0.9  # for rounding, since the screen computes in single precision
_MIN_BEAT_KURTOSIS = 5  # noise has 3
_MIN_BEAT_SHARE = 0.02  # of the hum's amplitude
_MAX_NOISE_MILLIVOLTS = 0.05  # in the heart's band; fast, wide rhythms have more, and no sharp peaks
_MAX_REST_SHARE = 0.1  # of the hum's amplitude, in a signal that is not known to be an ECG
_MAX_PAUSE_SECONDS = 8  # a shorter stretch with no beat may be the heart's own pause
_MIN_HUM_RISE = 3  # unless the hum rises by this factor there


def only_hum(lead: Lead) -> Mask:
    """Return where the lead has hum at 50 or 60 Hz, with its harmonics, and no other signal."""
    x, marked = lead.samples, np.zeros(len(lead.samples), bool)
    length, starts = _blocks(len(x), lead.rate)
    if not len(starts):
        return marked
    blocks = np.lib.stride_tricks.sliding_window_view(x, length)
    batches = (blocks[starts[first : first + _BLOCKS_AT_ONCE]] for first in range(0, len(starts), _BLOCKS_AT_ONCE))
    hum, empty = map(np.concatenate, zip(*(_measure_blocks(batch, lead) for batch in batches), strict=True))
    if not empty.any():
        return marked
    usual_hum = np.median(hum[~empty]) if not empty.all() else 0
    for (run,) in ndimage.find_objects(ndimage.label(empty)[0]):
        first, end = starts[run.start], starts[run.stop - 1] + length
        if end - first > _MAX_PAUSE_SECONDS * lead.rate or np.median(hum[run]) > _MIN_HUM_RISE * usual_hum:
            marked[first:end] = True
    return marked


def may_have_only_hum(x: Floats, rate: float) -> Mask:
    """Return, for leads x samples with none missing, a mask that includes every lead that `only_hum` marks."""
    length, starts = _blocks(x.shape[1], rate)
    if not len(starts):
        return np.zeros(len(x), bool)
    blocks = np.concatenate([x[:, start : start + length] for start in starts])
    bands = _bands(blocks - blocks.mean(axis=1, keepdims=True), rate)
    return np.asarray((bands.hum > _SCREEN_MARGIN * _MIN_HUM_RATIO * bands.heart).reshape(-1, len(x)).any(axis=0))


def _blocks(samples: int, rate: float) -> tuple[int, Indices]:
    """Return the length and the starts of the blocks that are judged. A slow or short lead has none."""
    if rate < _MIN_RATE or samples < _MIN_SECONDS * rate:
        return 0, np.empty(0, np.int64)
    length = min(samples, round(_BLOCK_SECONDS * rate))
    return length, np.append(np.arange(0, samples - length, round(_STEP_SECONDS * rate)), samples - length)


class _Bands(NamedTuple):
    """Holds the spectra of some blocks, and what each has in the bands of the mains and of the heart."""

    slow: NDArray[Any]  # the weights of the baseline wander, which the rest is without
    spectra: NDArray[Any]
    power: NDArray[Any]
    hum: NDArray[Any]  # RMS
    heart: NDArray[Any]
    heart_bins: Mask


def _bands(blocks: NDArray[Any], rate: float) -> _Bands:
    """Measure blocks whose mean is 0, in their own precision."""
    length = blocks.shape[1]
    taper, wander = (array.astype(blocks.dtype) for array in _taper_and_wander(length))
    slow = blocks @ wander
    spectra = fft.rfft((blocks - slow @ wander.T) * taper)
    power = np.abs(spectra) ** 2 * (2 / length / np.square(taper).sum())
    lines, hertz = _hum_bins(length, rate), fft.rfftfreq(length, 1 / rate)
    by_mains = power @ lines.T.astype(power.dtype)
    heart_bins = ((hertz >= _HEART_HZ[0]) & (hertz <= _HEART_HZ[1]) & ~lines)[by_mains.argmax(axis=1)]
    hum, heart = np.sqrt(by_mains.max(axis=1)), np.sqrt((power * heart_bins).sum(axis=1))
    return _Bands(slow=slow, spectra=spectra, power=power, hum=hum, heart=heart, heart_bins=heart_bins)


def _measure_blocks(blocks: Floats, lead: Lead) -> tuple[Floats, Mask]:
    """Return each block's RMS hum, and whether it has nothing else."""
    length = blocks.shape[1]
    taper = _taper_and_wander(length)[0]
    # A missing sample counts as the block's mean.
    known = np.isfinite(blocks)
    blocks = np.where(known, blocks, 0)
    blocks = (blocks - blocks.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)) * known
    slow, spectra, power, hum, heart, heart_bins = _bands(blocks.astype(np.float32), lead.rate)
    if lead.unit == MILLIVOLTS and is_ecg(lead.name):
        quiet = heart < np.maximum(_MAX_NOISE_MILLIVOLTS, _MIN_BEAT_SHARE * hum)
    else:
        quiet = power.sum(axis=1) - hum**2 + np.square(slow).sum(axis=1) / length < (_MAX_REST_SHARE * hum) ** 2
    empty = quiet & (hum > _MIN_HUM_RATIO * heart)
    squares = fft.irfft(spectra[empty] * heart_bins[empty], length)[:, taper == 1] ** 2
    peaked = np.square(squares).mean(axis=1) > _MIN_BEAT_KURTOSIS * squares.mean(axis=1) ** 2
    empty[empty] = ~(peaked & (np.sqrt(squares.max(axis=1)) > _MIN_BEAT_SHARE * hum[empty]))
    return hum, empty


@cache
def _taper_and_wander(length: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a block's taper, and orthonormal columns that span its baseline wander."""
    polynomials = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), _WANDER_DEGREE)
    return signal.windows.tukey(length, 2 * _TAPER), np.linalg.qr(polynomials)[0].astype(np.float64)


@cache
def _hum_bins(length: int, rate: float) -> Mask:
    """Return, for each mains frequency, which bins of a block's spectrum it and its harmonics fall in."""
    hertz = fft.rfftfreq(length, 1 / rate)
    bins = np.zeros((len(_MAINS_HZ), len(hertz)), bool)
    for row, mains in zip(bins, _MAINS_HZ, strict=True):
        for tone in mains * np.arange(1, max(_ALIASED_HARMONICS, min(rate / 2 // mains, 100)) + 1):
            alias = abs(tone - rate * round(tone / rate))
            if alias >= _MIN_ALIAS_HZ:
                row |= np.abs(hertz - alias) <= _LINE_HZ + _MAINS_DRIFT * tone
    return bins
