"""Lowers a window's sampling rate behind a low-pass filter, in operations that a saved model can hold."""

from math import gcd
from typing import Any

import numpy as np
from keras import ops

from nas1d.bench.data.arrays import Floats
from nas1d.strategies.spaces.blueprint import FILTER_REACH, Windows

_CUTOFF = 0.9  # of the highest frequency that the lower rate can hold
# A convolution with one output channel is many times slower than one that gives several samples side by side.
_SAMPLES_AT_ONCE = 16


def low_pass_filter(factor: int) -> Floats:
    """Return a windowed sinc filter that removes what would alias when only every `factor`-th sample is kept."""
    size = FILTER_REACH * factor
    taps = np.sinc((np.arange(size) - (size - 1) / 2) * _CUTOFF / factor) * np.hamming(size)
    return np.asarray(taps / taps.sum(), np.float32)


def downsample(x: Any, windows: Windows) -> Any:
    """Turn windows x `windows.span` x channels into windows x `windows.length` x channels."""
    factor, channels = windows.downsampling, x.shape[-1]
    if factor == 1:
        return x
    taps, at_once = low_pass_filter(factor), gcd(windows.length, _SAMPLES_AT_ONCE)
    shifted = [np.pad(taps, (index * factor, (at_once - 1 - index) * factor)) for index in range(at_once)]
    series = ops.reshape(ops.transpose(x, (0, 2, 1)), (-1, windows.span, 1))
    filtered = ops.conv(series, np.stack(shifted, axis=1)[:, None], strides=at_once * factor)
    return ops.transpose(ops.reshape(filtered, (-1, channels, windows.length)), (0, 2, 1))
