"""Places a table's intervals on a record's own clock, which counts seconds from its first sample."""

import numpy as np

from nas1d.bench.data.ecg.config import CLOCK, SAMPLES
from nas1d.bench.data.ecg.cutting import DroppedError
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.timeline.intervals import Intervals, Seconds
from nas1d.bench.data.ecg.timeline.intervals_table import EntryWithIntervals
from nas1d.bench.data.ecg.timeline.times import DATED, DAY_SECONDS, parse_moment


def place_intervals(entry: EntryWithIntervals, lead: Lead, record_start: str) -> tuple[Intervals, int]:
    """Return the record's intervals in seconds, and how many of them lie wholly outside it.

    Samples are those of `lead`. `record_start` is the clock time of the first one, if it is known.
    """
    starts, ends, labels = entry.intervals.starts, entry.intervals.ends, entry.intervals.labels
    if not len(labels):
        return entry.intervals, 0
    duration, days = _seconds_at(np.array([len(lead.samples)], float), lead)[0], np.zeros((1, 1))
    if entry.unit == SAMPLES:
        starts, ends = _seconds_at(starts, lead), _seconds_at(ends, lead)
    elif entry.unit in (CLOCK, DATED):
        origin = _origin(entry, record_start)
        starts, ends = starts - origin, ends - origin
    if entry.unit == CLOCK:
        if duration > DAY_SECONDS:
            raise DroppedError("longer than a day, so its intervals need dates")
        days = DAY_SECONDS * np.array([[-1], [0], [1]])
    starts, ends = starts + days, ends + days
    is_inside = (starts < duration) & (ends > 0)
    if not is_inside.any():
        raise DroppedError("its intervals all lie outside it, so check their unit")
    placed = Intervals(starts[is_inside], ends[is_inside], np.broadcast_to(labels, starts.shape)[is_inside])
    return placed, int((~is_inside.any(axis=0)).sum())


def _seconds_at(samples: Seconds, lead: Lead) -> Seconds:
    """Return the time of each of these samples. A pause in the recording takes time and has no samples."""
    firsts, seconds = np.array([(0, 0.0), *lead.resumptions]).T
    stretches = np.maximum(firsts.searchsorted(samples, "right") - 1, 0)
    return np.asarray(seconds[stretches] + (samples - firsts[stretches]) / lead.rate)


def _origin(entry: EntryWithIntervals, record_start: str) -> float:
    """Return the time of the record's first sample, counted as the table's times are."""
    moment = parse_moment(record_start)
    if moment is None:
        raise DroppedError("no start time, which clock times need (give it in a column record_start)")
    if entry.unit == DATED and not moment.has_date:
        raise DroppedError("no start date, which dated times need (give it in a column record_start)")
    if entry.is_utc and moment.zone is None:
        raise DroppedError("no time zone, though its intervals have one (give it in a column record_start)")
    seconds = moment.seconds - (moment.zone or 0) if entry.is_utc else moment.seconds
    return seconds if entry.unit == DATED else seconds % DAY_SECONDS
