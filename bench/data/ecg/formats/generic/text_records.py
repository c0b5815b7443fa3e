"""Reads a record from a CSV or text file: a line for each sample, and a column for each lead.

Records are read in forked workers, where Polars would wait for threads that the fork has lost. So NumPy parses them.
"""

import csv
import io
from array import array
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice, repeat
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import require_within_limit
from nas1d.bench.data.ecg.formats.generic.sample_times import (
    Timing,
    across_midnights,
    clock_seconds,
    clock_start,
    timing_of,
)
from nas1d.bench.data.ecg.formats.generic.text_layout import (
    KEY,
    LABEL,
    RATE,
    SIGNAL,
    TIME,
    Column,
    TextLayout,
    find_text_layout,
)
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.readers.names import MISSING_SAMPLE, SUBJECT, is_named
from nas1d.bench.data.readers.tabular.layout import is_number
from nas1d.bench.data.readers.text import read_text


def read_text_record(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    """Return a text file's leads as it describes them, and its fields by name."""
    layout = find_text_layout(path)
    table = _read_table(read_text(path), layout)
    preamble, signals = layout.preamble, layout.with_role(SIGNAL)
    timing = _timing(table, layout)
    leads = [
        Lead(
            name=(preamble.lead if len(signals) == 1 else "") or layout.columns[position].name,
            samples=np.ascontiguousarray(table[:, position], np.float32),
            rate=timing.rate,
            unit=layout.columns[position].unit or preamble.unit,
            resumptions=timing.resumptions,
        )
        for position in signals
    ]
    for lead in leads:
        _refuse_thousands(lead.samples)
    return leads, preamble.fields | _column_fields(table, layout)


def _read_table(content: bytes, layout: TextLayout) -> NDArray[Any]:
    """Return the samples x columns. A column of keys or labels is 1 where it differs from its first cell."""
    width = len(layout.columns)
    require_within_limit([content.count(b"\n"), width], "split it into shorter records")
    if not layout.with_role(KEY, LABEL):
        with suppress(ValueError):
            table = np.loadtxt(
                io.BytesIO(content),
                np.float64 if layout.with_role(TIME) else np.float32,
                delimiter=layout.separator.strip() or None,
                skiprows=layout.first_line,
                comments=None,  # a spreadsheet's error starts with # too
                ndmin=2,
                encoding="utf-8",
            )
            if table.shape[1] == width:
                return table
    return _read_by_cell(content, layout)


def _read_by_cell(content: bytes, layout: TextLayout) -> NDArray[np.float64]:
    """Read a table that is not only plain numbers. That is slower, but names an invalid cell."""
    lines = (line.decode() for line in islice(io.BytesIO(content), layout.first_line, None))
    if layout.separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
    parsers = [_cell_parser(column, layout.has_decimal_commas) for column in layout.columns]
    values, filled_values, is_timed = array("d"), 0, bool(layout.with_role(TIME))
    for cells in reader:
        is_filled = any(cell.strip(" ,;") for cell in cells)
        # An empty row among the samples is a gap, as pandas writes one, unless it lacks a time too.
        if not is_filled and (is_timed or not cells or (len(cells) == 1 < len(parsers))):
            continue
        line = layout.first_line + reader.line_num
        if any(map(str.strip, cells[len(parsers) :])):
            raise ValueError(f"line {line:,} has more than the {len(parsers)} values of the first ones; correct it")
        for parse, cell in zip(parsers, chain(cells if is_filled else (), repeat("")), strict=False):
            try:
                values.append(parse(cell))
            except ValueError as error:
                if cell.strip().lower() not in MISSING_SAMPLE:
                    problem = f"{cell[:40]!r} is not a number; correct it, or write NaN for a gap"
                    raise ValueError(f"line {line:,}: {problem}") from error
                values.append(nan)
        if is_filled:
            filled_values = len(values)
    # A spreadsheet leaves empty rows at the end.
    return np.frombuffer(values)[:filled_values].reshape(-1, len(parsers))


def _cell_parser(column: Column, has_decimal_commas: bool) -> Callable[[str], float]:
    if column.role in (KEY, LABEL):
        return lambda cell: cell.strip(" '") not in ("", column.first_cell)
    if column.role not in (SIGNAL, TIME):
        return lambda cell: nan
    if _has_clock_times(column):
        return clock_seconds
    # Beside decimal commas a point may mark thousands, so it must not parse.
    marks = {",": ".", ".": ","} if has_decimal_commas else {}
    spelling = str.maketrans({"\N{MINUS SIGN}": "-", "'": " ", **marks})
    return lambda cell: float(cell.translate(spelling))


def _refuse_thousands(samples: NDArray[np.float32]) -> None:
    """Refuse whole numbers that near 1,000 and then fall to fractions such as 1.004, as a spreadsheet shows 1004."""
    sizes = np.abs(samples)
    is_whole = sizes == np.rint(sizes)
    fractions = sizes[~is_whole & (sizes > 0)]
    if 0 < 2 * len(fractions) < len(sizes) and fractions.min() > 1 and 500 < sizes[is_whole].max(initial=0) < 1000:
        raise ValueError(f"in {fractions[0]:.3f} the mark may be for decimals or thousands; save it with no such marks")


def _has_clock_times(column: Column) -> bool:
    return column.role == TIME and not is_number(column.first_cell)


def _timing(table: NDArray[Any], layout: TextLayout) -> Timing:
    """Return the timing by the first column of times that gives one. Some devices write several clocks."""
    rates = (float(layout.columns[position].first_cell.replace(",", ".")) for position in layout.with_role(RATE))
    stated = next(rates, layout.preamble.rate)
    errors = []
    for position in sorted(layout.with_role(TIME), key=lambda position: _has_clock_times(layout.columns[position])):
        times, column = table[:, position], layout.columns[position]
        try:
            if _has_clock_times(column):
                timing = timing_of(across_midnights(times), "seconds", stated)
            else:
                timing = timing_of(times, column.unit or column.name, stated)
        except ValueError as error:
            errors.append(error)
            continue
        if timing.rate:
            return timing
    if errors:
        raise errors[0]
    return Timing(stated or 0.0)


def _column_fields(table: NDArray[Any], layout: TextLayout) -> dict[str, str]:
    """Return the fields that the columns give: the start, and each key or label that is the same throughout."""
    starts = (clock_start(layout.columns[position].first_cell) for position in layout.with_role(TIME))
    fields = {"record_start": max(starts, key=len, default="")}
    for position in layout.with_role(KEY, LABEL):
        column = layout.columns[position]
        if not table[:, position].any():
            fields["subject" if is_named(column.name, SUBJECT) else column.name] = column.first_cell
        elif column.role == KEY:
            raise ValueError(f"its column {column.name!r} names several records or people; give each a file of its own")
    return fields
