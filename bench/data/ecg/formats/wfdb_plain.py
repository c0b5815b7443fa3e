"""Parses the commonest kind of WFDB header, whose signals are 16-bit samples in a single file.

The wfdb library takes some milliseconds for a record, which is minutes for a database. Any header that differs from
this form in the least is left to it.
"""

import re
from datetime import datetime
from typing import NamedTuple

_RECORD_LINE = re.compile(
    r"[-\w]+ (\d{1,4}) ([1-9]\d{0,8}(?:\.\d+)?) ([1-9]\d{0,11})(?: (\d\d:\d\d:\d\d \d\d?/\d\d?/\d{4}))?", re.ASCII
)
_SIGNAL_LINE = re.compile(
    r"(?P<file>[-\w]+\.(?:dat|mat)) 16(?:x1)?(?:\+(?P<offset>\d{1,9}))? "
    r"(?P<gain>\d{1,9}(?:\.\d*)?)(?:\((?P<baseline>-?\d{1,9})\))?/(?P<unit>[a-zA-Z]+) "
    r"\d\d? (?P<zero>-?\d{1,9}) -?\d{1,5} (?P<checksum>-?\d{1,5}) 0 (?P<name>[-\w]+)",
    re.ASCII,
)


class Signal(NamedTuple):
    """Says how one signal's stored counts become physical values."""

    number: int  # from 1
    name: str
    rate: float
    gain: float  # 0 if it is not given
    baseline: int
    unit: str
    checksum: int  # 0 if there is none to verify


class PlainHeader(NamedTuple):
    """Describes a record whose file holds frames of 16-bit samples, one for each signal."""

    file: str
    byte_offset: int
    frames: int
    start: datetime | None
    signals: list[Signal]


def plain_header(lines: list[str]) -> PlainHeader | None:
    """Return what a header's lines describe, or None if they have another form."""
    record = _RECORD_LINE.fullmatch(lines[0]) if lines else None
    matches = [match for match in map(_SIGNAL_LINE.fullmatch, lines[1:]) if match]
    if not record or not int(record[1]) == len(matches) == len(lines) - 1:
        return None
    files = {match.group("file", "offset") for match in matches}
    if len(files) != 1:
        return None
    try:
        start = datetime.strptime(record[4], "%H:%M:%S %d/%m/%Y") if record[4] else None
    except ValueError:
        return None
    signals = [
        Signal(
            number=number,
            name=match["name"],
            rate=float(record[2]),
            gain=float(match["gain"]),
            baseline=int(match["baseline"] or match["zero"]),
            unit=match["unit"],
            checksum=int(match["checksum"]),
        )
        for number, match in enumerate(matches, 1)
    ]
    file, offset = files.pop()
    return PlainHeader(file, byte_offset=int(offset or 0), frames=int(record[3]), start=start, signals=signals)
