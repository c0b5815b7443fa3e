"""Works out the sampling rate that a file states, outright or by the times of its samples."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.readers.names import NUMBER, bare, is_named, listed
from nas1d.strategies.core.errors import InputError

_SAMPLING_RATE = r"(sampl(e|ing)(rate|freq|frequency)|sfreq|srate)(in)?(hz)?"
# The short names have other meanings too: a heart rate, sinus rhythm, fractional shortening.
RATE_NAME = rf"{_SAMPLING_RATE}|(fs|sr|rate|freq|frequency)(hz)?|hz"
TIME_NAME = r"(t|times?|timestamps?|elapsed(time)?)(in)?(s|secs?|seconds|ms|msec|milliseconds|us)?|seconds|ms"

_USUAL_RATES = (50, 100, 125, 128, 200, 250, 256, 257, 300, 360, 400, 500, 512, 1000, 1024, 2000, 2048)
_SECONDS_IN = {
    r"s|secs?|seconds?": 1.0,
    r"ms|msecs?|millis(econds?)?": 1e-3,
    r"[u\N{GREEK SMALL LETTER MU}]s": 1e-6,
    r"ns": 1e-9,
    r"mins?|minutes?": 60.0,
}
_RATE_IN_TITLE = re.compile(
    r"(?:\bsampl(?:e|ing)[ _]?(?:rate|freq\w*)|\bfs|^\W*rate)[\W_]*(?:hz\W*)?"
    r"(?!\d+,\d{3})(\d+(?:[.,]\d+)?)\s*(khz)?",
    re.IGNORECASE,
)
_TOLERANCE = 0.01  # clocks drift, and times are rounded
_MIN_TIMES = 4
_MAX_ROWS_TIMED = 200
_MAX_DIGITS = 6


def rates_differ(first: float | None, second: float | None) -> bool:
    """Return whether both rates are known, and are too far apart to be the same."""
    return first is not None and second is not None and not math.isclose(first, second, rel_tol=_TOLERANCE)


def rate_of_values(name: str, values: NDArray[Any]) -> float | None:
    """Return the rate that a column or array with a `RATE_NAME` holds, or None if it holds something else."""
    if values.dtype.kind not in "iuf":
        return None
    rates = np.unique(values[np.isfinite(values)])
    if not len(rates) or rates[0] <= 0:
        return None
    is_plausible = rates[0] > 1 and (len(rates) == 1 or np.isin(rates, _USUAL_RATES).all())
    return _only_rate(name, rates.tolist()) if is_plausible or is_named(name, _SAMPLING_RATE) else None


def rate_of_titles(lines: Iterable[str]) -> float | None:
    """Return the rate in a line above a table, such as `Sampling rate: 500 Hz`."""
    for match in filter(None, map(_RATE_IN_TITLE.search, lines)):
        rate = float(match[1].replace(",", "."))
        if match[2]:  # it is in kHz
            rate *= 1000
        if rate > 1:
            return rate
    return None


def rate_of_names(names: Sequence[str]) -> float | None:
    """Return the rate of samples whose columns are named by their times, as `0.002` or `II_2ms` is."""
    numbers = [list(NUMBER.finditer(name.lower())) for name in names]
    if len(names) < _MIN_TIMES or not all(numbers):
        return None
    for position in (-1, 0):
        times = np.array([float(matches[position][0].replace(",", ".")) for matches in numbers])
        first = numbers[0][position]
        before, after = bare(first.string[: first.start()]), re.findall(r"[^\W\d_]+", first.string[first.end() :])
        # Before its number, a bare s stands for "sample".
        unit = _unit_in_seconds(after[0]) if after else None
        if unit is None and is_named(before, TIME_NAME):
            unit = unit_of_time_name(before)
        may_be_times = unit or (times % 1).any() or is_named(before, f"|{TIME_NAME}")
        rate = _rate_of_times(times, unit) if may_be_times else None
        if rate:
            return rate
    return None


def rate_of_time_rows(name: str, times: NDArray[Any] | list[NDArray[Any]]) -> float | None:
    """Return the rate of rows of times that have a `TIME_NAME`. NaN may pad them."""
    rows = [row.astype(np.float64) for row in times[:: max(1, len(times) // _MAX_ROWS_TIMED)]]
    rates = [_rate_of_times(row[np.isfinite(row)], unit_of_time_name(name)) for row in rows]
    known = [rate for rate in rates if rate]
    return _only_rate(name, known) if 2 * len(known) > len(rates) else None


def _only_rate(name: str, rates: Sequence[float]) -> float:
    """Return the rate that all rows share, or refuse rows whose rates differ."""
    if rates_differ(min(rates), max(rates)):
        listing = listed(f"{rate:g} Hz" for rate in sorted(set(rates)))
        raise InputError(
            f"by {name!r}, its rows have different sampling rates ({listing}); resample them to one rate, "
            f"or give --ignore {name!r} if that is done"
        )
    return float(np.median(rates))


def _unit_in_seconds(unit: str) -> float | None:
    return next((seconds for pattern, seconds in _SECONDS_IN.items() if is_named(unit, pattern)), None)


def unit_of_time_name(name: str) -> float | None:
    """Return the seconds in the unit that a `TIME_NAME` states, or None if it states none."""
    # The plural of "time" does not say seconds.
    return _unit_in_seconds(re.sub(r"^(times$|timestamps$|(timestamp|time|t|elapsed(time)?)(in)?)", "", bare(name)))


def _rate_of_times(times: NDArray[np.float64], unit: float | None) -> float | None:
    """Return the rate of times that are evenly spaced but for rounding, or else None.

    `unit` is the times' unit in seconds, where the file states it.
    """
    if len(times) < _MIN_TIMES or not np.isfinite(times).all() or not (np.diff(times) > 0).all():
        return None
    counts = np.arange(len(times))
    step = float(np.polyfit(counts, times - times[0], 1)[0])
    if unit is None:
        # Steps of 1 only count the samples, and numbers that start far from 0 may be years or wavelengths.
        if math.isclose(step, 1) or times[0] > len(times) * step:
            return None
        unit = 1.0 if step < 1 else 1e-3
    rounding = 0.0
    if np.ptp(np.diff(times)) > _TOLERANCE * step:
        places = (10.0**-digits for digits in range(_MAX_DIGITS + 1))
        rounding = next((place for place in places if np.abs((times / place + 0.5) % 1 - 0.5).max() < 1e-3), 0.0)
    misfit = np.ptp(times - counts * step)
    if misfit > 1.5 * rounding + _TOLERANCE * step:
        return None
    # The roundest rate that explains the times: 0.000, 0.003, 0.006, 0.008 ... is 360 Hz, not 359.7.
    rates = [float(f"{1 / (step * unit):.{digits}g}") for digits in range(1, _MAX_DIGITS + 1)]
    allowed = max(misfit, rounding) + _TOLERANCE * step
    return next((rate for rate in rates if np.ptp(times - counts / (rate * unit)) <= allowed), rates[-1])
