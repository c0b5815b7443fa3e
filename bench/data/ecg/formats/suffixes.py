"""Lists the file suffixes of records, each with its reader.

To add a format, write a function that takes a path and returns the record's leads and a dict of its fields,
as `device_records.read_xml` does. Then add a line to `RECORD_FORMATS`.
"""

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from nas1d.bench.data.ecg.formats.wfdb_headers import MAX_HEADER_BYTES
from nas1d.bench.data.readers.unsupported import advice_for_record


class RecordFormat(NamedTuple):
    """Describes a format that `prepare` reads."""

    name: str
    # It is "module:function" in this package, so that listing the suffixes loads none of the slow ECG libraries.
    reader: str
    max_bytes: int
    is_generic: bool = False  # it holds other things too, and need not state the rate, the unit or the leads


DICOM_SUFFIXES = (".dcm", ".dicom")
TEXT_SUFFIXES = (".csv", ".txt", ".tsv")
ARRAY_SUFFIXES = (".mat", ".h5", ".hdf5", ".hdf", ".he5")

_DICOM = RecordFormat("DICOM", reader="device_records:read_dicom", max_bytes=2 * 10**8)
_TEXT = RecordFormat("text", reader="generic.text_records:read_text_record", max_bytes=10**9, is_generic=True)
# A stack may be of any size, since the limit on values holds for each record in it.
_ARRAYS = RecordFormat(
    "MATLAB or HDF5", reader="generic.array_records:read_array_record", max_bytes=2**63, is_generic=True
)

RECORD_FORMATS = {
    ".hea": RecordFormat("WFDB", reader="wfdb_records:read_wfdb", max_bytes=MAX_HEADER_BYTES),
    ".edf": RecordFormat("EDF", reader="device_records:read_edf", max_bytes=10**9),
    ".xml": RecordFormat("ECG XML", reader="device_records:read_xml", max_bytes=10**8),
    **dict.fromkeys(DICOM_SUFFIXES, _DICOM),
    **dict.fromkeys(TEXT_SUFFIXES, _TEXT),
    **dict.fromkeys(ARRAY_SUFFIXES, _ARRAYS),
}
SIGNAL_SUFFIXES = (".dat", ".mat")  # a WFDB record's other files
# These formats are not read. They hold nothing but recordings, so such a file is listed as dropped, and not skipped.
DEVICE_SUFFIXES = (".bdf", ".rec", ".scp", ".mwf", ".mfer")


def why_unread(suffix: str) -> str:
    """Return why files with this suffix are not read, and what to do."""
    return advice_for_record(suffix.lower()) or _supported_formats()


def why_no_records(files: list[Path]) -> str:
    """Return the message for files among which there is no record. It advises on the format with the most bytes."""
    sizes = Counter[str]()
    for file in files:
        if advice_for_record(file.suffix.lower()) and file.is_file():
            sizes[file.suffix.lower()] += file.stat().st_size
    if not sizes:
        return f"it holds no record; {_supported_formats()}"
    suffix = sizes.most_common(1)[0][0]
    return f"it holds no record ({_supported_formats()}): {why_unread(suffix)}"


def _supported_formats() -> str:
    suffixes = defaultdict[str, list[str]](list)
    for suffix, record_format in RECORD_FORMATS.items():
        suffixes[record_format.name].append(suffix)
    *others, last = (f"{name} ({', '.join(usual[:2])})" for name, usual in suffixes.items())
    return f"prepare reads {', '.join(others)} and {last} files"
