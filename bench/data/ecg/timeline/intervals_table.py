"""Reads a table of intervals, and gives each record its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.ecg.config import CLOCK, ELAPSED, SAMPLES, RecordSelection
from nas1d.bench.data.ecg.entries import Cohort, Exclusion, RecordEntry
from nas1d.bench.data.ecg.labels_table import match_rows
from nas1d.bench.data.ecg.metadata import MEASURES
from nas1d.bench.data.ecg.timeline.intervals import Intervals, Seconds
from nas1d.bench.data.ecg.timeline.times import DATED, DAY_SECONDS, TIME_NAME, Times, read_times, time_columns
from nas1d.bench.data.labels.targets import MULTILABEL, class_key, one_spelling
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.files import read_sheet
from nas1d.bench.data.readers.tabular.columns import only_named
from nas1d.bench.data.readers.tabular.sheet import Sheet, Wanted
from nas1d.strategies.core.errors import InputError, naming

_LABEL_NAME = r"activity|stage|sleepstage|event|eventtype|trialtype|rhythm|state|annotation|description"
_ROUNDING_SECONDS = 0.011  # times with two decimals may overlap by this much
_UNIT_NAMES = {
    "s": "seconds from each record's start",
    "ms": "milliseconds from each record's start",
    "min": "minutes from each record's start",
    SAMPLES: "samples from each record's start",
    ELAPSED: "the time since each record's start",
    CLOCK: "times of day",
    DATED: "dates and times of day",
}


@dataclass(frozen=True, kw_only=True)
class EntryWithIntervals(RecordEntry):
    """Points to a record, and holds its intervals with their times as the table gives them."""

    intervals: Intervals
    unit: str
    is_utc: bool


def join_intervals(cohort: Cohort, record: str | None, sheet_name: str | None, ignore: Sequence[str]) -> Cohort:
    """Return the records with their intervals, and with the subjects and other columns that the table gives them.

    `record` names the column of keys. A record with no interval is excluded, unless there is a background label.
    """
    selection = cohort.selection
    assert selection.intervals
    with naming(selection.intervals):
        pattern = "|".join([TIME_NAME, names.RECORD, names.LABEL])
        sheet = read_sheet(selection.intervals, Wanted(sheet=sheet_name, header=pattern, ignore=tuple(ignore)))
        times = read_times(sheet, selection.time_unit)
        label_column = _label_column(sheet, selection.label)
        labels = one_spelling(sheet.keys(label_column, "label"), class_key)
        of_records, key_column = _record_columns(sheet, label_column, record, cohort.entries)
        files = {entry.key: entry.named_path for entry in cohort.entries}
        table = match_rows(of_records, key_column, files, replace(selection, label=None))
        entries: list[RecordEntry] = []
        exclusions = [
            Exclusion(key, label="", reason="intervals with no file") for key in dict.fromkeys(table.unmatched_rows)
        ]
        for entry in cohort.entries:
            if entry.key not in table.rows and not selection.background:
                exclusions.append(Exclusion(entry.key, label="", reason="no interval in the table"))
                continue
            rows = np.array(table.rows.get(entry.key, []), np.int64)
            ends = times.ends[rows] if _may_overlap(selection) else _ends_apart(sheet, times, labels, rows)
            metadata = {**table.metadata.get(entry.key, {}), **entry.metadata}
            entries.append(
                EntryWithIntervals(
                    **vars(replace(entry, metadata=metadata)),
                    intervals=Intervals(times.starts[rows], ends, labels[rows]),
                    unit=times.unit,
                    is_utc=times.is_utc,
                )
            )
    return replace(
        cohort,
        entries=entries,
        selection=table.selection,
        exclusions=[*cohort.exclusions, *exclusions],
        notes=[*cohort.notes, f"The intervals' starts and ends are read as {_UNIT_NAMES[times.unit]}."],
        columns=(*cohort.columns, *table.columns),
    )


def _label_column(sheet: Sheet, label: str | None) -> int:
    header = sheet.header
    if label:
        return header.find(label)
    for pattern in (names.LABEL, _LABEL_NAME):
        if (column := only_named(header, pattern, flag="--label")) is not None:
            return column
    raise InputError(f"name the label's column with --label, one of {names.listed(header.names or (), 30)}")


def _record_columns(
    sheet: Sheet, label_column: int, record: str | None, entries: list[RecordEntry]
) -> tuple[Sheet, int]:
    """Return the table without the columns that differ between a record's intervals, and its column of keys."""
    header = sheet.header
    # Beside a --labels table, --record may name a column that only that one has.
    if record and (header.matching(record) or not header.named(names.RECORD)):
        key_column: int | None = header.find(record)
    else:
        key_column = only_named(header, names.RECORD, flag="--record")
    of_intervals = {label_column, *header.named(MEASURES["date"])}.union(*time_columns(sheet).values())
    header = replace(header, columns=[column for column in header.columns if column not in of_intervals])
    if key_column is not None:
        return replace(sheet, header=header), key_column
    if len(entries) > 1:
        held = names.listed(sheet.header.names or (), 30)
        raise InputError(f"no column says which record an interval is of; give --record, one of {held}")
    # The table of a single record need not name it.
    key_column = sheet.frame.width
    frame = sheet.frame.with_columns(pl.lit(entries[0].named_path.name).alias(str(key_column)))
    return replace(sheet, header=header, frame=frame), key_column


def _may_overlap(selection: RecordSelection) -> bool:
    """Return whether a row may have several labels."""
    return selection.task == MULTILABEL or bool(selection.positive) or selection.raw_labels


def _ends_apart(sheet: Sheet, times: Times, labels: Texts, rows: Indices) -> Seconds:
    """Return the ends of one record's intervals, cut where rounding makes two labels overlap. Refuse more than that."""
    rounding = 1 if times.unit == SAMPLES else _ROUNDING_SECONDS
    ends, order = times.ends[rows], np.argsort(times.starts[rows], kind="stable").tolist()
    # A time of day comes round again, where an interval that passed midnight may still last.
    days = (0, DAY_SECONDS) if times.unit == CLOCK else (0,)
    last, last_day = None, 0  # the interval that reaches furthest so far
    for day in days:
        for place in order:
            start = times.starts[rows[place]] + day
            if ends[place] + day <= start:
                continue
            if last is not None and labels[rows[last]] != labels[rows[place]] and ends[last] + last_day > start:
                if ends[last] + last_day - start > rounding:
                    first, second = sorted(rows[[last, place]])
                    raise InputError(
                        f"rows {sheet.row_numbers[first]} and {sheet.row_numbers[second]} overlap, with the labels "
                        f"{str(labels[first])!r} and {str(labels[second])!r}; correct them or, if both can hold at "
                        "once, give --task multilabel"
                    )
                ends[last] = start - last_day
            if last is None or ends[place] + day > ends[last] + last_day:
                last, last_day = place, day
    return ends
