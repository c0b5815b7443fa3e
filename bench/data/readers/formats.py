"""Tells a file's format by its first bytes and its suffix."""

import re
from contextlib import suppress
from pathlib import Path

from nas1d.bench.data.ecg.formats.generic.text_layout import is_clearly_a_record
from nas1d.bench.data.ecg.formats.suffixes import ARRAY_SUFFIXES, RECORD_FORMATS, SIGNAL_SUFFIXES, TEXT_SUFFIXES
from nas1d.bench.data.readers.array_files.rows import holds_records

_HEAD_BYTES = 2**16
_SIGNATURES = {
    rb"PAR1": ".parquet",
    rb"PK\x03\x04.{26}[^\0/]*\.npy": ".npz",
    rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": ".xlsx",
    rb"MATLAB \d\.\d MAT-file": ".mat",
    rb"\x89HDF": ".h5",
    rb"\x93NUMPY": ".npy",
    rb"\x1f\x8b": ".gz",
}
# These text formats may begin with comments, so their tags are looked for on any line.
_TAGS = {rb"@(problemname|classlabel|targetlabel|timestamps|univariate)\s": ".ts", rb"@relation\s": ".arff"}


def format_of(path: Path) -> str:
    """Return the usual suffix of the file's format, which its name may not have."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for signature, suffix in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return suffix
    # Without its zero bytes, UTF-16 reads as ASCII does.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    for tag, suffix in _TAGS.items():
        if re.search(rb"(?im)(?:^|\r)" + tag, text):
            return suffix
    # Instruments often give a text table the suffix that opens it in Excel.
    if path.suffix.lower() == ".xls" and re.match(rb"[^<]*\n", text):
        return ".txt"
    return path.suffix.lower()


def is_raw_record(path: Path, prefer_records: bool = False) -> bool:
    """Return whether the file is one raw record, or the signal file of one. Text and arrays go by their content.

    `prefer_records` counts a stack of signals that could be either records or rows.
    """
    suffix = path.suffix.lower()
    if suffix in SIGNAL_SUFFIXES and path.with_suffix(".hea").exists():
        return True
    if suffix not in (*TEXT_SUFFIXES, *ARRAY_SUFFIXES):
        return suffix in RECORD_FORMATS
    with suppress(OSError):  # its reader will say what is wrong
        content = format_of(path)
        if content in ARRAY_SUFFIXES:
            return holds_records(path, prefer_records)
        return content in TEXT_SUFFIXES and is_clearly_a_record(path)
    return False
