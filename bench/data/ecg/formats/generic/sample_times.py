"""Works out a record's rate and its pauses from the times of its samples."""

import re
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.readers.names import bare, is_named
from nas1d.bench.data.readers.rates import TIME_NAME, rates_differ, unit_of_time_name

CLOCK = r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)"

_DATE = r"\d{4}-\d\d-\d\d"
_DATED_CLOCK = re.compile(rf"(?:({_DATE})[T ])?{CLOCK}")
_EPOCH = date(1970, 1, 1)
_OTHER_TIME_NAME = r".*timestamp.*|(date|unix|epoch|relative|sample)?time(anddate)?(in)?(s|ms|us|ns|min)?|secs?|date"
_SECONDS_IN_DAY = 86_400
_EPOCH_SECONDS = (10**9, 5 * 10**9)  # from 2001 to 2128
_MIN_PAUSE_SECONDS, _MIN_PAUSE_STEPS = 0.1, 5
_MAX_DRIFT = 0.01  # of a stretch's duration
_MAX_DIGITS = 8


@dataclass(frozen=True)
class Timing:
    """Holds a record's rate, which is 0 if it is not known, and its `Lead.resumptions`."""

    rate: float = 0.0
    resumptions: tuple[tuple[int, float], ...] = ()


def is_time(name: str) -> bool:
    """Return whether a column or an array with this name holds the samples' times."""
    return is_named(name, f"{TIME_NAME}|{_OTHER_TIME_NAME}")


def timing_of(times: NDArray[np.float64], name: str, stated_rate: float | None) -> Timing:
    """Return the timing that these times give, whose `name` may state their unit. A stated rate outranks them."""
    if not np.isfinite(times).all():
        raise ValueError(f"sample {np.isfinite(times).argmin() + 1:,} has no time; fill it in, or delete its line")
    steps = np.diff(times)
    if (steps < 0).any():
        raise ValueError(f"its times go back at sample {(steps < 0).argmax() + 2:,}; a file must hold one recording")
    # Devices that send samples in packets give several the same time.
    tick = float(np.median(steps[steps > 0])) if steps.any() else 0.0
    unit = _unit_in_seconds(name, float(times[0]), tick) if tick else None
    if not unit:
        return Timing(stated_rate or 0.0)
    seconds, tick = (times - times[0]) * unit, tick * unit
    firsts = np.flatnonzero(steps * unit > max(_MIN_PAUSE_SECONDS, _MIN_PAUSE_STEPS * tick)) + 1
    first, end = max(pairwise([0, *firsts.tolist(), len(times)]), key=lambda span: span[1] - span[0])
    rate = _even_rate(seconds[first:end] - seconds[first], tick)
    if stated_rate and rates_differ(rate, stated_rate):
        return Timing(stated_rate)
    return Timing(stated_rate or rate, tuple(zip(firsts.tolist(), seconds[firsts].tolist(), strict=True)))


def clock_seconds(cell: str) -> float:
    """Return the seconds of a time such as `0:01.250`, `13:05:01.25` or `2024-01-31T13:05:01.25`, or else NaN."""
    match = _DATED_CLOCK.search(cell)
    if not match:
        return np.nan
    day, hours, minutes, seconds = match.groups()
    time = 3600 * int(hours or 0) + 60 * int(minutes) + float(seconds.replace(",", "."))
    if not day:
        return time
    # After a date, 13:05 is hours and minutes.
    return (time if hours else 60 * time) + _SECONDS_IN_DAY * (date.fromisoformat(day) - _EPOCH).days


def across_midnights(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return times of day that go on counting after each midnight."""
    steps = np.diff(seconds, prepend=seconds[0])
    midnights = np.cumsum((steps < -_SECONDS_IN_DAY / 2) & (seconds < _SECONDS_IN_DAY))
    return np.asarray(seconds + _SECONDS_IN_DAY * midnights)


def clock_start(cell: str) -> str:
    """Return the time of day in a cell, after its date if it has one, or nothing."""
    match = re.search(rf"(?:{_DATE}[T ])?\d\d:\d\d:\d\d(?:\.\d+)?", cell)
    return match[0] if match else ""


def _unit_in_seconds(name: str, first: float, tick: float) -> float | None:
    """Return the times' unit, or None if they only count the samples."""
    if stated := unit_of_time_name(re.sub(r"^.*?(time(stamps?)?)", r"\1", bare(name))):
        return stated
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if _EPOCH_SECONDS[0] < first * unit < _EPOCH_SECONDS[1]:
            return unit
    if np.isclose(tick, 1):
        return None
    return 1.0 if tick < 1 else 1e-3


def _even_rate(seconds: NDArray[np.float64], tick: float) -> float:
    """Return the roundest rate that explains an unbroken stretch: 0.000, 0.003, 0.006, 0.008 ... is 360 Hz."""
    # The first sample of each packet is the one that its time is true of.
    counts = np.flatnonzero(np.diff(seconds, prepend=-1))
    if len(counts) > 3 and len(counts) < len(seconds):
        counts = counts[1:]  # the first packet may be incomplete
    times, counts = seconds[counts] - seconds[counts[0]], counts - counts[0]
    exact = counts[-1] / times[-1] if times[-1] else np.nan
    misfit = np.ptp(times - counts / exact)
    if not misfit <= max(2 * tick, _MAX_DRIFT * times[-1]):
        raise ValueError("its samples are not evenly spaced in time; resample it, or delete the times and give --rate")
    rates = (float(f"{exact:.{digits}g}") for digits in range(1, _MAX_DIGITS + 1))
    allowed = min(misfit, tick) + 1e-3 * times[-1] / counts[-1]
    return next((rate for rate in rates if abs(times[-1] - counts[-1] / rate) <= allowed), float(exact))
