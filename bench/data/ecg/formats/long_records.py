"""Reads any stretch of a long record. WFDB and EDF files are read in parts, and the other formats whole."""

from dataclasses import replace
from itertools import pairwise
from math import ceil, floor
from typing import Protocol

from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.formats.device_records import EdfParts
from nas1d.bench.data.ecg.formats.records import Record, reading_errors, record_of
from nas1d.bench.data.ecg.formats.wfdb_records import WfdbParts
from nas1d.bench.data.ecg.leads import Lead

MAX_WHOLE_EDF_BYTES = 10**7


class LongRecord(Protocol):
    """Gives the parts of an open record. Its methods raise `UnreadableError`."""

    frame_rate: float  # what a WFDB annotation file counts in: the header's rate, or else the fastest lead's
    stretches: list[tuple[float, float]]  # the start and the end, in seconds, of each part that has no pause

    def read(self, start_s: float, end_s: float) -> Record:
        """Return the record between two times, which lie in one stretch."""

    def verify(self) -> None:
        """Check the whole record against its checksums, in little memory."""


def open_record(entry: RecordEntry) -> LongRecord:
    """Open a record, or raise `UnreadableError`."""
    path, suffix = entry.path.absolute(), entry.path.suffix.lower()
    with reading_errors():
        if suffix == ".hea" and (wfdb_parts := WfdbParts(path)).is_supported:
            return _InParts(wfdb_parts, wfdb_parts.frame_rate)
        if suffix == ".edf" and path.stat().st_size > MAX_WHOLE_EDF_BYTES and (parts := EdfParts(path)).is_supported:
            return _InParts(parts, max(lead.rate for lead in parts.read(0, 1)))
        record = entry.read()
        return _Whole(record, wfdb_parts.frame_rate if suffix == ".hea" else None)


class _InParts:
    def __init__(self, parts: WfdbParts | EdfParts, frame_rate: float) -> None:
        self._parts = parts
        self.frame_rate = frame_rate
        self.stretches = [(0.0, parts.frames / parts.frame_rate)]

    def read(self, start_s: float, end_s: float) -> Record:
        parts = self._parts
        first = min(max(0, floor(start_s * parts.frame_rate)), parts.frames - 1)
        end = min(max(first + 1, ceil(end_s * parts.frame_rate)), parts.frames)
        with reading_errors():
            leads = []
            for lead in parts.read(first, end):
                skipped = first * round(lead.rate / parts.frame_rate)
                leads.append(_between(lead, start_s, end_s, origin=-skipped, end=len(lead.samples)))
            return record_of(leads, parts.fields)

    def verify(self) -> None:
        with reading_errors():
            self._parts.verify()


class _Whole:
    def __init__(self, record: Record, frame_rate: float | None) -> None:
        self._record = record
        fastest = max(record.leads.values(), key=lambda lead: lead.rate, default=None)
        self.frame_rate = frame_rate or (fastest.rate if fastest else 0.0)
        self.stretches = []
        if fastest and len(fastest.samples):
            times = [0.0, *(seconds for _, seconds in fastest.resumptions)]
            for seconds, (first, end) in zip(times, _spans(fastest), strict=True):
                self.stretches.append((seconds, seconds + (end - first) / fastest.rate))

    def read(self, start_s: float, end_s: float) -> Record:
        number = max(0, sum(first_s <= (start_s + end_s) / 2 for first_s, _ in self.stretches) - 1)
        first_s, leads = self.stretches[number][0], {}
        for key, lead in self._record.leads.items():
            origin, end = _spans(lead)[number]
            leads[key] = _between(lead, start_s - first_s, end_s - first_s, origin=origin, end=end)
        return replace(self._record, leads=leads)

    def verify(self) -> None:
        """Do nothing, since reading it whole has checked it."""


def _spans(lead: Lead) -> list[tuple[int, int]]:
    """Return the first sample and the end of each stretch."""
    return list(pairwise([0, *(first for first, _ in lead.resumptions), len(lead.samples)]))


def _between(lead: Lead, start_s: float, end_s: float, *, origin: int, end: int) -> Lead:
    """Return the lead between two times, which count from the sample `origin`. It stops at the sample `end`."""
    first, last = (origin + round(max(0, seconds) * lead.rate) for seconds in (start_s, end_s))
    return lead.part(min(first, end), min(last, end))
