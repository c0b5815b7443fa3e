"""Reads the start and end times in a table of intervals, in whichever unit they are given."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from nas1d.bench.data.ecg.config import CLOCK, ELAPSED, SAMPLES
from nas1d.bench.data.ecg.timeline.intervals import Seconds
from nas1d.bench.data.readers.names import listed, visible
from nas1d.bench.data.readers.tabular.sheet import Sheet, parse_numbers
from nas1d.strategies.core.errors import InputError

DAY_SECONDS = 86_400
DATED = "dated"  # clock times that have their dates

_ROLES = {"start": "start|begin|onset|from|first", "end": "end|stop|finish|offset|to|last", "duration": "duration|dur"}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|milliseconds?",
    "min": "mins?|minutes?",
    SAMPLES: "samples?|idx|index",
    ELAPSED: "elapsed",
    CLOCK: "clock",
}
_OTHER_WORDS = "t|time|date|datetime|timestamp|at|in"
_SECONDS_IN = {"s": 1, "ms": 1e-3, "min": 60, SAMPLES: 1}  # samples wait for their record's rate
_MAX_TIME = 1e15
_MOMENT = re.compile(
    r"(?:(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)[ t]|(?P<days>\d{1,5}) days?,? )?"
    r"(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])m)?"
    r" ?(?P<zone>z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d))?",
    re.ASCII,
)
# A header has a name that fits this, without its letter case and punctuation.
TIME_NAME = "(?:{0}|{1})?(?:{2})(?:{0}|{1})*".format(
    _OTHER_WORDS, "|".join(_UNIT_WORDS.values()), "|".join(_ROLES.values())
)


class Moment(NamedTuple):
    """Holds a time as a clock shows it."""

    seconds: float  # from midnight, or from the start of the calendar if it has a date
    has_date: bool
    zone: float | None  # the seconds by which it is ahead of UTC, if it says


class Times(NamedTuple):
    """Holds the start and the end of each row of a table."""

    starts: Seconds
    ends: Seconds
    unit: str  # one of TIME_UNITS, or DATED. Times in any unit but samples have become seconds
    is_utc: bool = False


def time_columns(sheet: Sheet) -> dict[str, list[int]]:
    """Return the columns whose names say that they are a start, an end or a duration."""
    columns: dict[str, list[int]] = {role: [] for role in _ROLES}
    for column in sheet.header.columns:
        words = [word for word in _words(sheet.header.name(column)) if not _unit_of([word])]
        name = " ".join(word for word in words if not re.fullmatch(_OTHER_WORDS, word))
        for role, pattern in _ROLES.items():
            if re.fullmatch(f"(?:{pattern})(?:time|date|datetime)?", name):
                columns[role].append(column)
    return columns


def read_times(sheet: Sheet, unit: str | None) -> Times:
    """Return the table's times. `unit` is that of the columns whose names and cells do not show one."""
    found = time_columns(sheet)
    end_role = "end" if found["end"] or not found["duration"] else "duration"
    start, end = (_only_column(sheet, role, found[role]) for role in ("start", end_role))
    times = _read_column(sheet, start, _column_unit(sheet, start, unit))
    if end_role == "duration":
        ends = times.starts + _durations(sheet, end, times.unit)
    else:
        later = _read_column(sheet, end, _column_unit(sheet, end, unit or _unit_of(_words(sheet.header.name(start)))))
        if (later.unit, later.is_utc) != (times.unit, times.is_utc):
            titles = listed(map(sheet.header.title, (start, end)))
            raise InputError(f"the columns {titles} give their times in different ways; write both alike")
        ends = later.starts
        if times.unit == CLOCK:
            ends = np.where(ends < times.starts, ends + DAY_SECONDS, ends)  # it passes midnight
    if (ends < times.starts).any():
        raise sheet.cell_error((ends < times.starts).argmax(), end, "the interval ends before it starts; correct it")
    return times._replace(ends=ends)


def parse_moment(text: str) -> Moment | None:
    """Return a time such as 22:15:30 or 2024-01-31 22:15, or None if the text is none."""
    match = _MOMENT.fullmatch(visible(text).lower())
    if not match:
        return None
    hours, days = int(match["hours"]), int(match["days"] or 0)
    if match["half"]:
        hours = hours % 12 + (12 if match["half"] == "p" else 0)
    if match["year"]:
        try:
            days = date(int(match["year"]), int(match["month"]), int(match["day"])).toordinal()
        except ValueError:
            return None
    seconds = days * DAY_SECONDS + 3600 * hours + 60 * int(match["minutes"])
    zone = 3600 * int(match["zone_hours"] or 0) + 60 * int(match["zone_minutes"] or 0)
    return Moment(
        seconds=seconds + float((match["seconds"] or "0").replace(",", ".")),
        has_date=bool(match["year"]),
        zone=(-zone if match["sign"] == "-" else zone) if match["zone"] else None,
    )


def _words(name: str) -> list[str]:
    """Return the words of a name such as start_s, Start (s) or startSample."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _unit_of(words: list[str]) -> str | None:
    units = (unit for unit, pattern in _UNIT_WORDS.items() if any(re.fullmatch(pattern, word) for word in words))
    return next(units, None)


def _only_column(sheet: Sheet, role: str, columns: list[int]) -> int:
    header = sheet.header
    if len(columns) > 1:
        raise InputError(f"the columns {listed(map(header.title, columns))} could each be the {role}; keep one")
    if not columns:
        held = "no header" if header.is_made_up else listed(map(header.title, header.columns), 30)
        raise InputError(
            f"no column is the intervals' {role} (it has {held}); name them as in record,label,start_s,end_s"
        )
    return columns[0]


def _cells(sheet: Sheet, column: int) -> pl.Series:
    """Return a column as text, with every digit that it was written with."""
    series = sheet.frame[str(column)]
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    is_plain = series.dtype == pl.String or series.dtype.is_numeric()
    return series.cast(pl.String).fill_null("") if is_plain else pl.Series(sheet.texts(column))


def _column_unit(sheet: Sheet, column: int, given: str | None) -> str:
    """Return a column's unit. It is never guessed, since the wrong one would give wrong labels with no other sign."""
    title, first = sheet.header.title(column), _cells(sheet, column)[0]
    named = "s" if sheet.frame[str(column)].dtype == pl.Duration else _unit_of(_words(sheet.header.name(column)))
    if named and given and named != given:
        raise InputError(f"the name of column {title} says {named}, where {given} is expected; make them agree")
    if unit := named or given:
        return unit
    if ":" not in first:
        raise InputError(
            f"column {title} has no unit; give --time-unit ({', '.join(_SECONDS_IN)}), or name it as in start_s"
        )
    if re.search(r"(?i)\d[-/.]\d+[-/.]\d|\d{4} |[ap]m", first):
        return CLOCK
    raise InputError(
        f"{first[:40]!r} in column {title} may be a time of day, or the time since the record's start; "
        f"give --time-unit {CLOCK} or --time-unit {ELAPSED}"
    )


def _durations(sheet: Sheet, column: int, start_unit: str) -> Seconds:
    """Return the intervals' lengths, in samples if their starts are, and otherwise in seconds."""
    unit = _unit_of(_words(sheet.header.name(column)))
    if not unit and ":" in _cells(sheet, column)[0]:
        unit = ELAPSED
    if not unit and sheet.frame[str(column)].dtype != pl.Duration:
        unit = start_unit if start_unit in _SECONDS_IN else None
        if not unit:
            raise InputError(f"column {sheet.header.title(column)} has no unit; name it as in duration_s")
    if (unit == SAMPLES) != (start_unit == SAMPLES):
        raise InputError("its starts and its durations must both be in samples, or neither")
    return _read_column(sheet, column, unit or "s").starts


def _refuse_thousands(sheet: Sheet, column: int, cells: pl.Series, unit: str) -> None:
    """Refuse a column in which every point or comma may as well mark thousands. Seconds often have three decimals."""
    marks = "[.,]" if unit in (SAMPLES, "ms") else ","
    is_marked = cells.str.contains(marks)
    if is_marked.any() and cells.str.contains(rf"^(0|[1-9]\d{{0,2}}({marks}\d{{3}})*)$").all():
        row = is_marked.arg_true()[0]
        problem = f"{cells[row]!r} may have decimals or thousands; write it as 1250 or 1.25"
        raise sheet.cell_error(row, column, problem)


def _read_column(sheet: Sheet, column: int, unit: str) -> Times:
    """Return one column's times, as both the starts and the ends."""
    cells = _cells(sheet, column)
    if unit in _SECONDS_IN:
        values = parse_numbers(cells, sheet.decimal_comma, pl.Float64)[0].to_numpy() * _SECONDS_IN[unit]
        is_invalid = ~(np.abs(values) < _MAX_TIME)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise sheet.cell_error(row, column, f"{cells[row][:40]!r} is not a number; correct it or delete the row")
        _refuse_thousands(sheet, column, cells, unit)
        return Times(values, values, unit)
    moments: list[Moment] = []
    for row, cell in enumerate(cells):
        moment = parse_moment(cell)
        # Without its seconds, 01:30 may be 90 seconds or 90 minutes.
        if moment is None or (unit == ELAPSED and (moment.has_date or cell.count(":") != 2)):
            forms = "0:01:30" if unit == ELAPSED else "22:15:30 or 2024-01-31 22:15:30"
            raise sheet.cell_error(row, column, f"{cell[:40]!r} is not a time such as {forms}; write it so")
        if moments and (moment.has_date, moment.zone is None) != (moments[0].has_date, moments[0].zone is None):
            raise sheet.cell_error(row, column, "some times have a date or a zone and others not; write all alike")
        moments.append(moment)
    values = np.array([moment.seconds - (moment.zone or 0) for moment in moments])
    if moments[0].has_date:
        unit = DATED
    elif unit == CLOCK:
        values %= DAY_SECONDS
    return Times(values, values, unit, is_utc=moments[0].zone is not None)
