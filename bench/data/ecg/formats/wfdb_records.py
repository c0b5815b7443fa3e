"""Reads WFDB records, with every sample of each frame and with their segments joined."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time
from pathlib import Path
from typing import IO, Any

import numpy as np
import wfdb
from numpy.typing import NDArray

from nas1d.bench.data.arrays import MAX_VALUES, Floats, Mask
from nas1d.bench.data.ecg.formats.wfdb_headers import comment_fields, file_name, header_lines, segment_count
from nas1d.bench.data.ecg.formats.wfdb_plain import PlainHeader, Signal, plain_header
from nas1d.bench.data.ecg.leads import Lead, by_key, scaled_lead

_DEFAULT_GAIN = 200.0  # the format's, where a header gives none
_NO_FILE = "~"  # a gap between segments, or a signal that is not stored
_MATLAB_5_HEADER_BYTES = 128
_MAX_PLAIN_VALUES = 10**7  # beyond it the library is as quick, and one lead at a time takes less memory
_VALUES_AT_ONCE = 2**21
_MISSING_COUNT = -(2**15)  # in format 16


def read_wfdb(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return a record's leads, and its fields by name."""
    lines, comments = header_lines(path)
    if (plain := plain_header(lines)) and (leads := _read_plain(path.parent, plain)):
        day, clock = (plain.start.date(), plain.start.time()) if plain.start else (None, None)
        return leads, _fields(day, clock, comments, {})
    with _standard_copy(path, lines) as copy:
        header = wfdb.read_header(copy)
        comments = comments or list(header.comments)  # a JSON header holds its own
        if isinstance(header, wfdb.MultiSegmentHeader):
            leads, fields = _joined_segments(path, header)
        else:
            leads, fields = _read_signals(copy, header), {}
    return leads, _fields(header.base_date, header.base_time, comments, fields)


class WfdbParts:
    """Reads any part of a record that has a single segment, without holding the rest."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines, comments = header_lines(path)
        with _standard_copy(path, self._lines) as copy:
            self._header = header = wfdb.read_header(copy)
        self.fields = _fields(header.base_date, header.base_time, comments or list(header.comments), {})
        self.frame_rate = float(header.fs)
        self.frames: int = header.n_frames or 0

    @property
    def is_supported(self) -> bool:
        """Return whether a part can be read by itself. A skew, or format 8's differences, tie it to its neighbours."""
        header = self._header
        if isinstance(header, wfdb.MultiSegmentHeader) or not 0 < len(header.signals) == header.n_signals:
            return False
        is_tied = any(signal.skew or str(signal.format) == "8" for signal in header.signals)
        return self.frames > 0 and self.frame_rate > 0 and not is_tied

    def read(self, first: int, end: int) -> list[Lead]:
        """Return the leads from one frame to another."""
        return _leads_of(_signals(self._header), self._counts(first, end))

    def verify(self) -> None:
        """Raise `ValueError` if a signal is cut short, or fails its checksum."""
        signals = _signals(self._header)
        step = max(1, _VALUES_AT_ONCE // _frame_size(self._header))
        totals = np.zeros(len(signals), np.int64)
        for first in range(0, self.frames, step):
            totals += [
                counts.data.sum(dtype=np.int64) for counts in self._counts(first, min(first + step, self.frames))
            ]
        _verify_checksums(signals, totals)

    def _counts(self, first: int, end: int) -> Any:
        _check_size((end - first) * _frame_size(self._header))
        with _standard_copy(self._path, self._lines) as copy:
            _check_signal_files(copy.parent, self._header)
            return _stored_counts(copy, first, end)


def _fields(day: date | None, clock: time | None, comments: list[str], of_segments: dict[str, str]) -> dict[str, Any]:
    start = None if clock is None else "T".join(part.isoformat() for part in (day, clock) if part)
    return {"date": day, "record_start": start, "report": " ".join(comments)} | of_segments | comment_fields(comments)


def _read_plain(folder: Path, header: PlainHeader) -> list[Lead]:
    """Return the leads of a plain record, or none to leave it to the library, which says what is wrong."""
    values = header.frames * len(header.signals)
    if values > _MAX_PLAIN_VALUES:
        return []
    try:
        with (folder / header.file).open("rb") as file:
            _refuse_later_matlab(file, header.byte_offset)
            file.seek(header.byte_offset)
            content = file.read(2 * values)
    except OSError:
        return []
    if len(content) < 2 * values:
        return []
    counts = np.frombuffer(content, "<i2").reshape(header.frames, -1).T.copy()
    _verify_checksums(header.signals, counts.sum(axis=1, dtype=np.int64))
    return _physical_leads(header.signals, counts, missing=counts == _MISSING_COUNT)


def _verify_checksums(signals: list[Signal], totals: NDArray[np.int64]) -> None:
    for signal, total in zip(signals, totals.tolist(), strict=True):
        # Writers that compute no checksum give 0, and some keep only 15 of its bits.
        if signal.checksum and (total - signal.checksum) % 2**15:
            raise ValueError(
                f"signal {signal.name or signal.number} fails its checksum, so its file is damaged or is not the one "
                "that the header describes; copy it again or, if it was changed on purpose, set the checksums to 0"
            )


def _physical_leads(signals: list[Signal], counts: NDArray[np.integer], missing: Mask) -> list[Lead]:
    """Return stored counts, as signals x samples, as leads."""
    samples = counts - np.array([[signal.baseline] for signal in signals], np.float64)
    samples /= [[signal.gain or _DEFAULT_GAIN] for signal in signals]
    samples[missing] = np.nan
    return [
        scaled_lead(signal.name, values, rate=signal.rate, unit=signal.unit)
        for signal, values in zip(signals, samples.astype(np.float32), strict=True)
    ]


@contextmanager
def _standard_copy(path: Path, lines: list[str]) -> Iterator[Path]:
    """Yield a copy of the header with plain names in it, beside links to its signal files.

    The library refuses names with an extension, a folder or a second dot, which published databases have.
    """
    if not lines:
        raise ValueError("its header has no record line; copy it again")
    if lines[0].startswith("{"):  # the library's JSON form
        yield path
        return
    words = lines[0].split()
    with tempfile.TemporaryDirectory() as folder:
        if count := segment_count(lines):
            words[0], rest = f"record/{count}", lines[1:]
        else:
            words[0], rest = "record", _link_signal_files(path, lines[1:], Path(folder))
        if words[3:4] == ["0"]:  # the length is not given, and the library takes it from the file only if it is absent
            del words[3:]
        # It is made anew, so that it is never written through a link.
        copy = Path(folder, "the header.hea")
        with copy.open("x", encoding="utf-8") as file:
            file.write("\n".join([" ".join(words), *rest]))
        yield copy


def _link_signal_files(header: Path, lines: list[str], folder: Path) -> list[str]:
    """Link each signal file into the folder, and return the signal lines with the links' names."""
    names = dict.fromkeys(map(file_name, lines))
    # A name that the library takes is kept, for its messages.
    links = {
        name: name if re.fullmatch(r"~|[-\w]+\.?\w*", name) else f"file{index}" for index, name in enumerate(names)
    }
    for name in links.keys() - {_NO_FILE}:
        # Renaming a record's files leaves the old name in its header.
        candidates = [header.parent / name]
        if len(links) == 1:
            suffix = Path(name).suffix
            candidates += [header.parent / (header.stem + spelling) for spelling in (suffix, suffix.upper())]
        source = next((candidate for candidate in candidates if candidate.is_file()), None)
        if not source:
            raise ValueError(f"its signal file {name} is missing; put it beside the header")
        (folder / links[name]).symlink_to(source)
    return [links[file_name(line)] + line[len(line.split()[0]) :] for line in lines]


def _read_signals(path: Path, header: Any) -> list[Lead]:
    """Return the leads of a record that has a single segment, and verify their checksums."""
    if len(header.signals) != header.n_signals:
        raise ValueError(f"its header announces {header.n_signals} signals and describes {len(header.signals)}")
    if not header.signals:
        return []
    # With no length given, each byte may be a sample.
    file_bytes = ((path.parent / name).stat().st_size for name in _signal_files(header))
    _check_size((header.n_frames or 0) * _frame_size(header) or sum(file_bytes))
    _check_signal_files(path.parent, header)
    signals, stored = _signals(header), _stored_counts(path)
    _verify_checksums(signals, np.array([counts.data.sum(dtype=np.int64) for counts in stored]))
    return _leads_of(signals, stored)


def _signals(header: Any) -> list[Signal]:
    return [
        Signal(
            number=number,
            name=described.name or "",
            rate=header.fs * (described.samples_per_frame or 1),
            gain=described.adc_gain,
            baseline=described.baseline,
            unit=described.units or "",
            checksum=described.checksum if header.n_frames and not described.skew else 0,
        )
        for number, described in enumerate(header.signals, 1)
    ]


def _stored_counts(path: Path, first: int = 0, end: int | None = None) -> Any:
    """Return each signal's counts between two frames, as an array whose missing samples are masked."""
    record = wfdb.read_record(path, layout="expanded", kind="digital", resolution=32, start=first, stop=end)
    return record.signals.values


def _leads_of(signals: list[Signal], stored: Any) -> list[Lead]:
    return [
        _physical_leads([signal], counts.data[None], missing=np.ma.getmaskarray(counts)[None])[0]
        for signal, counts in zip(signals, stored, strict=True)
    ]


def _frame_size(header: Any) -> int:
    return sum(signal.samples_per_frame or 1 for signal in header.signals)


def _signal_files(header: Any) -> dict[str, Any]:
    """Return one signal of each signal file, by the file's name."""
    return {signal.file_name: signal for signal in header.signals if signal.file_name != _NO_FILE}


def _check_signal_files(folder: Path, header: Any) -> None:
    """Refuse signal files that would be read as noise."""
    for name, signal in _signal_files(header).items():
        with (folder / name).open("rb") as file:
            _refuse_later_matlab(file, signal.byte_offset or 0)


def _refuse_later_matlab(file: IO[bytes], byte_offset: int) -> None:
    if file.read(6) == b"MATLAB" and byte_offset < _MATLAB_5_HEADER_BYTES:
        raise ValueError(
            "its signal file was saved in a later MATLAB format than its header describes; "
            "use the original file, or save it in format 4"
        )


def _check_size(values: float) -> None:
    if values > MAX_VALUES:
        raise ValueError(f"it is over the limit of {MAX_VALUES:,} values; split it into shorter records")


def _joined_segments(path: Path, header: Any) -> tuple[list[Lead], dict[str, str]]:
    """Return the leads, with NaN where a segment lacks one, and the fields that all segments share.

    The library joins segments by position and whatever their units, so they are joined here by name and in mV.
    """
    frames = sum(segment.n_frames for segment in header.segments)
    if len(header.segments) != header.n_segments or header.n_frames not in (None, frames):
        raise ValueError("the segments that its header lists do not add up to the record")
    joined: dict[str, Lead] = {}
    shared: dict[str, str] | None = None
    start = 0
    for segment in header.segments:
        if segment.name != _NO_FILE and segment.n_frames:
            leads, fields = _read_segment(path.with_name(segment.name + path.suffix))
            shared = fields if shared is None else dict(shared.items() & fields.items())
            for key, lead in by_key(leads).items():
                per_frame = round(lead.rate / header.fs)
                if key not in joined:
                    _check_size(frames * per_frame + sum(len(other.samples) for other in joined.values()))
                    gaps: Floats = np.full(frames * per_frame, np.nan, np.float32)
                    joined[key] = replace(lead, samples=gaps, rate=float(header.fs * per_frame))
                if (lead.rate, lead.unit) != (joined[key].rate, joined[key].unit):
                    raise ValueError(f"signal {lead.name} has another rate or unit in segment {segment.name}")
                first, length = start * per_frame, segment.n_frames * per_frame
                if len(lead.samples) < length:
                    raise ValueError(f"segment {segment.name} is shorter than the record's header says")
                joined[key].samples[first : first + length] = lead.samples[:length]
        start += segment.n_frames
    return list(joined.values()), shared or {}


def _read_segment(path: Path) -> tuple[list[Lead], dict[str, str]]:
    if not path.is_file():
        raise ValueError(f"its segment {path.name} is missing; put it beside the header")
    lines, comments = header_lines(path)
    with _standard_copy(path, lines) as copy:
        header = wfdb.read_header(copy)
        if isinstance(header, wfdb.MultiSegmentHeader):
            raise ValueError(f"its segment {path.stem} has segments of its own")
        return _read_signals(copy, header), comment_fields(comments)
