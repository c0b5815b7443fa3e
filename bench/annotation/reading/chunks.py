"""Opens long records, and divides them into chunks that take little memory."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.reading.readability import block_seconds
from nas1d.bench.data.arrays import Floats, Mask
from nas1d.bench.data.ecg.cutting import DroppedError, chosen_leads
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.formats.long_records import LongRecord, open_record
from nas1d.bench.data.ecg.formats.records import UnreadableError
from nas1d.bench.data.ecg.lead_map import lead_advice
from nas1d.bench.data.ecg.side_features import with_record_features

_MAX_CHUNK_SECONDS = 3600
_MAX_CHUNK_VALUES = 2**19
_MIN_MARGINS_IN_CHUNK = 10
_SETTLING_SECONDS = 10  # for the detectors of peaks and of faults
_FILTER_PERIODS = 2  # of the band's lowest edge, on either side
_CONTEXT_SECONDS = 180  # a beat's intervals are compared with those of the minutes around it


@dataclass(frozen=True)
class OpenedRecord:
    """Holds what is known of a record before its samples are read."""

    entry: RecordEntry
    frame_rate: float
    stretches: list[tuple[float, float]]  # the start and end of each, between the pauses
    features: Floats | None  # one row of those that its fields give


@dataclass(frozen=True)
class Chunk:
    """Names a part of an unbroken stretch. It is read with a margin on either side, which other chunks answer for."""

    entry: RecordEntry
    start_s: float
    end_s: float
    read: tuple[float, float]

    def holds(self, seconds: NDArray[np.float64]) -> Mask:
        """Return which of these times lie in the chunk itself."""
        return (seconds >= self.start_s) & (seconds < self.end_s)


@dataclass(frozen=True)
class Failure:
    """Says why a whole record cannot be annotated."""

    reason: str


_opened: dict[str, LongRecord] = {}


def opened(entry: RecordEntry) -> LongRecord:
    """Return the open record. The last one is kept, because some formats can only be read whole."""
    if entry.key not in _opened:
        close_record()
        _opened[entry.key] = open_record(entry)
    return _opened[entry.key]


def close_record() -> None:
    """Let go of the record that `opened` keeps."""
    _opened.clear()


def check_record(framing: Framing, entry: RecordEntry) -> OpenedRecord | Failure:
    """Open a record, and check that it is intact and has the model's leads."""
    try:
        record = opened(entry)
        if not record.stretches:
            return Failure("it has no samples")
        start_s, end_s = record.stretches[0]
        first = record.read(start_s, min(end_s, start_s + block_seconds(record.frame_rate)))
        record.verify()
    except UnreadableError as error:
        return Failure(str(error))
    try:
        chosen_leads(first, framing.config)
        features = with_record_features(None, 1, framing.config, entry.over(first.metadata))
    except DroppedError as error:
        return Failure(f"{error}{lead_advice(framing.config.leads, first.leads)}")
    return OpenedRecord(entry, record.frame_rate, record.stretches, features)


def plan_chunks(record: OpenedRecord, framing: Framing) -> list[Chunk]:
    """Return the chunks that cover a record, in order of time. They start at whole blocks of their stretch."""
    config = framing.config
    block = block_seconds(config.rate)
    filter_s = _FILTER_PERIODS / next(filter(None, config.band or ()), np.inf)
    margin_s = framing.row_seconds + filter_s + (_CONTEXT_SECONDS if config.context else _SETTLING_SECONDS)
    margin_s = block * ceil(margin_s / block)
    longest_s = _MAX_CHUNK_VALUES / (max(config.rate, record.frame_rate) * len(config.leads))
    longest_s = max(min(longest_s, _MAX_CHUNK_SECONDS), _MIN_MARGINS_IN_CHUNK * margin_s)
    chunks = []
    for first_s, last_s in record.stretches:
        count = ceil((last_s - first_s) / longest_s)
        starts = [first_s + block * int(number * (last_s - first_s) / count / block) for number in range(count)]
        for start_s, end_s in pairwise([*starts, last_s]):
            read = (max(first_s, start_s - margin_s), min(last_s, end_s + margin_s))
            chunks.append(Chunk(record.entry, start_s, end_s, read))
    return chunks
