"""Reads a record from a CSV or text file with Polars: a line for each sample, and a column for each lead."""

import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.data.arrays import require_within_limit
from nas1d.bench.data.ecg.formats.generic.sample_times import Timing, clock_seconds, clock_start, timing_of
from nas1d.bench.data.ecg.formats.generic.text_layout import (
    KEY,
    LABEL,
    RATE,
    SIGNAL,
    TIME,
    TextLayout,
    find_text_layout,
)
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.readers.names import SUBJECT, is_named
from nas1d.bench.data.readers.tabular.layout import is_number
from nas1d.bench.data.readers.tabular.sheet import parse_numbers
from nas1d.bench.data.readers.text import read_text


def read_text_record(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return a text file's leads as it describes them, and its fields by name."""
    layout = find_text_layout(path)
    frame = _read_columns(read_text(path), layout)
    preamble, signals = layout.preamble, layout.with_role(SIGNAL)
    timing = _timing(frame, layout)
    leads = [
        Lead(
            name=(preamble.lead if len(signals) == 1 else "") or layout.columns[position].name,
            samples=frame[str(position)].to_numpy(),
            rate=timing.rate,
            unit=layout.columns[position].unit or preamble.unit,
            resumptions=timing.resumptions,
        )
        for position in signals
    ]
    return leads, preamble.fields | _column_fields(frame, layout)


def _read_columns(content: bytes, layout: TextLayout) -> pl.DataFrame:
    """Return the lines of samples, with the signals and the times as numbers. The columns are named by position."""
    start = sum(map(len, islice(io.BytesIO(content), layout.first_line)))
    body = _plain_lines(content[start:], layout.separator)
    require_within_limit([body.count(b"\n"), len(layout.columns)], "split it into shorter records")
    types: dict[str, Any] = dict.fromkeys(map(str, range(len(layout.columns))), pl.String)
    numeric: dict[str, Any] = {str(position): pl.Float32 for position in layout.with_role(SIGNAL)}
    times = (position for position in layout.with_role(TIME) if is_number(layout.columns[position].first_cell))
    numeric |= dict.fromkeys(map(str, times), pl.Float64)
    if not layout.has_decimal_commas:
        with suppress(pl.exceptions.PolarsError):
            return _parse(body, layout, types | numeric)
    # Reading every cell as text is slower, but finds the invalid one.
    try:
        frame = _parse(body, layout, types | {"spare": pl.String})
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"it is damaged ({str(error).splitlines()[0][:120]}); export or copy it again") from error
    if (frame["spare"].str.strip_chars().str.len_bytes() > 0).any():
        raise ValueError(f"a line has more than the {len(types)} values of the first ones; correct it")
    for name, dtype in numeric.items():
        values, not_numbers = parse_numbers(frame[name].str.strip_chars("' "), layout.has_decimal_commas, dtype)
        if not_numbers.any():
            cell = frame[name].filter(not_numbers)[0]
            line = content.count(b"\n", 0, content.find(cell.encode(), start)) + 1
            raise ValueError(f"line {line:,}: {cell[:40]!r} is not a number; correct it, or write NaN for a gap")
        frame = frame.with_columns(values.alias(name))
    return frame


def _plain_lines(body: bytes, separator: str) -> bytes:
    """Return the lines without blank ones, and with single spaces where those separate the columns."""
    if separator == " " and any(mark in body for mark in (b"  ", b"\n ", b" \n", b"\t")):
        body = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", body))
    if b"\n\n" in body or b"\n " in body:
        body = re.sub(rb"\n( *\n)+", b"\n", body)
    # A spreadsheet leaves empty rows at the end.
    if body.endswith((b",\n", b";\n", b"\t\n")):
        body = body.rstrip(b" \t,;\n")
    return body.lstrip(b" ")


def _parse(body: bytes, layout: TextLayout, types: dict[str, Any]) -> pl.DataFrame:
    is_text = "spare" in types
    frame = pl.read_csv(
        body,
        has_header=False,
        separator=layout.separator,
        schema=types,
        missing_columns="insert",
        truncate_ragged_lines=is_text,
    )
    # An empty row among the samples is a gap, unless it lacks a time too.
    if not layout.with_role(TIME):
        return frame
    is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return frame if is_filled.all() else frame.filter(is_filled)


def _timing(frame: pl.DataFrame, layout: TextLayout) -> Timing:
    """Return the timing by the first column of times that gives one. Some devices write several clocks."""
    rates = (float(layout.columns[position].first_cell.replace(",", ".")) for position in layout.with_role(RATE))
    stated = next(rates, layout.preamble.rate)
    errors = []
    for position in sorted(layout.with_role(TIME), key=lambda position: frame[str(position)].dtype == pl.String):
        cells, column = frame[str(position)], layout.columns[position]
        try:
            if cells.dtype == pl.String:
                timing = timing_of(clock_seconds(cells), "seconds", stated)
            else:
                timing = timing_of(np.asarray(cells.to_numpy()), column.unit or column.name, stated)
        except ValueError as error:
            errors.append(error)
            continue
        if timing.rate:
            return timing
    if errors:
        raise errors[0]
    return Timing(stated or 0.0)


def _column_fields(frame: pl.DataFrame, layout: TextLayout) -> dict[str, str]:
    """Return the fields that the columns give: the start, and each key or label that is the same throughout."""
    starts = (clock_start(layout.columns[position].first_cell) for position in layout.with_role(TIME))
    fields = {"record_start": max(starts, key=len, default="")}
    for position in layout.with_role(KEY, LABEL):
        column = layout.columns[position]
        if frame[str(position)].drop_nulls().n_unique() == 1:
            fields["subject" if is_named(column.name, SUBJECT) else column.name] = column.first_cell
        elif column.role == KEY:
            raise ValueError(f"its column {column.name!r} names several records or people; give each a file of its own")
    return fields
