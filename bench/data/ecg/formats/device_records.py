"""Reads EDF, DICOM and vendors' XML records with ecgdatakit, and applies what that library only reports."""

import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import ecgdatakit
import numpy as np

from nas1d.bench.data.ecg.leads import Lead, scaled_lead

FIELDS = ("subject", "birth_date", "date", "age", "sex", "height", "weight", "report", "severity", "record_start")

_MAX_RATE_ROUNDING = 3e-4  # a period of few digits, such as 0.002777 s, stands for a whole rate
_MIN_PAUSE_SECONDS = 0.005  # shorter ones come from rounding the data records' start times
_EDF_UNKNOWN_DATE = date(1985, 1, 1)
_EDF_BLOCK_BYTES = 256  # of the header's fixed part, and of each signal's
_EDF_COUNT = slice(236, 244)  # where the header has the number of data records
_INT16_MIN, _INT16_MAX = -(2**15), 2**15 - 1


def read_edf(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return an EDF or EDF+ file's leads, and its fields by name."""
    record = ecgdatakit.FileParser.parse(path, auto_scale=False)
    if not record.source_format.startswith("edf"):
        raise ValueError("it is not an EDF file; give it the extension of its real format")
    _check_edf_size(path)
    header, leads = record.raw_metadata, []
    rates = [header.get("exact_sampling_rates", {}).get(lead.label, lead.sampling_rate) for lead in record.leads]
    resumptions = _resumptions(record) if record.leads else []
    for stored, rate in zip(record.leads, rates, strict=True):
        _fix_edf_counts(stored)
        per_record = len(stored.samples) // header["num_records"]
        places = tuple((number * per_record, seconds) for number, seconds in resumptions)
        leads.append(replace(_physical_lead(stored, rate), resumptions=places))
    fields = _fields(record)
    if not header["is_edfplus"]:
        fields["subject"] = None  # in plain EDF the patient field is free text, and often a name
    if record.recording.date and record.recording.date.date() == _EDF_UNKNOWN_DATE:
        fields["date"] = fields["age"] = None
        fields["record_start"] = record.recording.date.time().isoformat()
    return leads, fields


class EdfParts:
    """Reads any part of an EDF file that has no pauses, without holding the rest. Its frames are data records."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header_bytes, self._record_bytes, self.frames = _check_edf_size(path)
        with path.open("rb") as file:
            self._header = file.read(self._header_bytes)
        self.is_supported = self.frames > 0 and not self._header[192:].startswith(b"EDF+D")
        leads, self.fields = self._read(0, 1) if self.is_supported else ([], {})
        self.is_supported = bool(leads) and len(leads[0].samples) > 0
        self.frame_rate = leads[0].rate / len(leads[0].samples) if self.is_supported else 0.0

    def read(self, first: int, end: int) -> list[Lead]:
        """Return the leads from one data record to another."""
        leads, _ = self._read(first, end)
        if leads[0].resumptions:
            raise ValueError("it has pauses, and its header says that it has none; mark it as EDF+D")
        return leads

    def verify(self) -> None:
        """Do nothing, since EDF has no checksums and the file's size has been checked."""

    def _read(self, first: int, end: int) -> tuple[list[Lead], dict[str, Any]]:
        """Read a shorter copy of the file, since the library reads only whole ones."""
        header = bytearray(self._header)
        header[_EDF_COUNT] = f"{end - first:<8}".encode()
        with self._path.open("rb") as file, tempfile.NamedTemporaryFile(suffix=".edf") as copy:
            file.seek(self._header_bytes + first * self._record_bytes)
            copy.write(header + file.read((end - first) * self._record_bytes))
            copy.flush()
            return read_edf(Path(copy.name))


def read_xml(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return the rhythm leads of a vendor's XML file, and its fields by name."""
    record = ecgdatakit.FileParser.parse(path, auto_scale=False)
    if record.raw_metadata.get("checksum_valid") is False:
        raise ValueError("a lead fails its checksum, so the file is damaged; export it again")
    exact_rate = record.raw_metadata.get("rhythm_time", {}).get("sampling_rate_exact")
    leads = [_physical_lead(lead, exact_rate or lead.sampling_rate) for lead in record.leads]
    if record.source_format == "sierra_xml":
        leads = _without_calibration(leads)
    return leads, _fields(record)


def read_dicom(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return the rhythm leads of a DICOM waveform, and its fields by name."""
    from pydicom import filereader, misc, uid

    if not misc.is_dicom(path):
        raise ValueError("it is not a DICOM file; give it the extension of its real format")
    # The library would unpack it whole, to any size.
    if filereader.read_file_meta_info(path).get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        raise ValueError("it is deflated DICOM; export it without compression")
    record = ecgdatakit.FileParser.parse(path, auto_scale=False)
    if not record.leads:
        raise ValueError("it holds median beats and no rhythm recording; export it again with its rhythm")
    first = record.leads[0]
    rates = (
        group["sampling_frequency"]
        for group in record.raw_metadata["multiplex_groups"]
        if (group["samples"], round(group["sampling_frequency"])) == (len(first.samples), first.sampling_rate)
    )
    rate = next(rates)
    return [_physical_lead(lead, rate) for lead in record.leads], _fields(record)


def _physical_lead(stored: ecgdatakit.Lead, rate: float) -> Lead:
    """Return the lead in physical units. The library's own rate is rounded to whole hertz."""
    if abs(rate - round(rate)) < _MAX_RATE_ROUNDING * rate:
        rate = round(rate)
    if stored.is_raw:
        unit, gain, offset = stored.resolution_unit, stored.resolution, stored.offset
    else:
        unit, gain, offset = stored.units, 1.0, 0.0
    return scaled_lead(stored.label, stored.samples, rate=rate, unit=unit, gain=gain, offset=offset)


def _fields(record: ecgdatakit.ECGRecord) -> dict[str, Any]:
    """Return the record's metadata under the names in `FIELDS`."""
    person, interpretation = record.patient, record.interpretation
    subject = "" if person.patient_id == "X" else person.patient_id
    statements = [" ".join(statement).strip() for statement in interpretation.statements]
    report = "; ".join(filter(None, [*statements, interpretation.severity]))
    values = (subject, person.birth_date, record.recording.date, person.age, person.sex, person.height, person.weight)
    start = record.recording.date.replace(tzinfo=None).isoformat() if record.recording.date else None
    return dict(zip(FIELDS, (*values, report, interpretation.severity, start), strict=True))


def _without_calibration(leads: list[Lead]) -> list[Lead]:
    """Remove the square pulse of 1 mV with which Philips ends each lead."""
    ends = [np.flatnonzero(~np.isin(lead.samples, (0, 1)))[-1:] + 1 for lead in leads]
    end = np.concatenate(ends).max(initial=1)
    return [replace(lead, samples=lead.samples[:end]) for lead in leads]


def _check_edf_size(path: Path) -> tuple[int, int, int]:
    """Return the bytes of the header and of a data record, and the number of those records.

    It refuses a file whose size is not what its header says, of which the library reads as much as fits.
    """
    with path.open("rb") as file:
        fixed = file.read(_EDF_BLOCK_BYTES).replace(b"\0", b" ")
        header_bytes, announced, signals = int(fixed[184:192]), int(fixed[_EDF_COUNT]), int(fixed[252:256])
        file.seek(_EDF_BLOCK_BYTES + 216 * signals)  # each signal's samples in a data record
        record_bytes = 2 * sum(int(file.read(8).replace(b"\0", b" ")) for _ in range(signals))
    usual_header_bytes = _EDF_BLOCK_BYTES * (signals + 1)
    present, spare = divmod(path.stat().st_size - usual_header_bytes, record_bytes)
    if header_bytes != usual_header_bytes and spare:
        raise ValueError(f"its header has {header_bytes:,} bytes, where its signals need {usual_header_bytes:,}")
    if announced not in (present, -1):  # a recorder that has not closed the file gives -1
        cause = "it is cut short; copy it again" if present < announced else "correct the header, or export it again"
        raise ValueError(f"its header announces {announced:,} data records and it holds {present:,}: {cause}")
    return usual_header_bytes, record_bytes, present


def _fix_edf_counts(lead: ecgdatakit.Lead) -> None:
    """Apply, in place, two habits of EDF writers that the signal's digital range gives away."""
    low, high = (int(lead.annotations[f"digital_{end}"]) for end in ("minimum", "maximum"))
    if low >= 0 and high > _INT16_MAX + 1:
        lead.samples %= 2**16  # they were stored unsigned
    elif low > _INT16_MIN // 2:
        lead.samples[lead.samples == _INT16_MIN] = np.nan  # far out of range, it marks a missing sample


def _resumptions(record: ecgdatakit.ECGRecord) -> list[tuple[int, float]]:
    """Return the number and start time of each EDF+ data record that follows a pause."""
    starts = np.array(record.raw_metadata.get("record_onsets", []))
    pauses = np.diff(starts) - record.raw_metadata["record_duration"]
    if record.file_format.version == "EDF+D" and (not len(starts) or (pauses < -_MIN_PAUSE_SECONDS).any()):
        raise ValueError("it is discontinuous (EDF+D), and its data records' start times are missing or out of order")
    return [
        (int(number), float(starts[number] - starts[0])) for number in np.flatnonzero(pauses > _MIN_PAUSE_SECONDS) + 1
    ]
