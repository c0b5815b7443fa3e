"""Works out from a delimited file's first lines how its table is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nas1d.bench.data import names
from nas1d.bench.data.readers.sheet import Wanted
from nas1d.strategies.errors import InputError

Cells = list[str]

_SEPARATORS = "\t;|,"
_GLANCE = 2_000  # letters or cells of a line that tell enough
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_ROLES = "|".join([names.LABEL, names.SUBJECT, names.GROUP, names.RECORD, names.SPLIT, names.ID])


class NoTableError(InputError):
    pass


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...] | None
    first_row: int  # the index of the first line of data
    title_rows: int
    sample: list[Cells]  # the first rows of data
    decimal_comma: bool


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def split_line(line: str, separator: str) -> Cells:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error as error:
        raise InputError(f"it is not a table ({error}); save it as CSV") from error


def find_separator(lines: Sequence[str], wanted: Wanted) -> str | None:
    """None stands for runs of spaces."""
    merits = {}
    for separator in _SEPARATORS:
        rows = [split_line(line[:_GLANCE], separator) for line in lines if line.strip()]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        has_header = any(len(row) > 1 and _has_name(row, wanted.header) for row in rows)
        if has_header or 2 * widths.total() >= len(rows) > 0:
            numbers = sum(is_number(cell) for row in rows for cell in row)
            merits[separator] = (has_header, numbers, max(widths.values()))
    return max(merits, key=merits.__getitem__, default=None)


def find_layout(rows: Sequence[Cells], wanted: Wanted) -> Layout:
    filled = [index for index, row in enumerate(rows) if any(row)]
    header, first = (_facts_start if wanted.header else _signals_start)(rows, filled, wanted)
    sample = [rows[index] for index in filled if index >= first]
    if not sample:
        raise NoTableError("it has a header and no rows; save or copy it again")
    titles = None if header is None else rows[header]
    # R names no column for its row names.
    if titles and not wanted.header and all(len(row) == len(titles) + 1 and row[-1] for row in sample):
        titles = ["", *titles]
    above = sum(index < first and index != header for index in filled)
    return Layout(None if titles is None else tuple(titles), first, above, sample, _has_decimal_commas(sample, wanted))


def _has_name(row: Cells, pattern: str | None) -> bool:
    return pattern is not None and any(cell and names.is_named(cell, pattern) for cell in row)


def _facts_start(rows: Sequence[Cells], filled: list[int], wanted: Wanted) -> tuple[int | None, int]:
    headers = [index for index in filled if _has_name(rows[index], wanted.header)]
    if not headers:
        top = max((rows[index] for index in filled), key=lambda row: sum(map(bool, row)), default=[])
        raise NoTableError(f"no header names the records' column; give --record, one of {names.listed(top, 30)}")
    header = max(headers, key=lambda index: sum(map(bool, rows[index])))
    return header, header + 1


def _signals_start(rows: Sequence[Cells], filled: list[int], wanted: Wanted) -> tuple[int | None, int]:
    """The indices of the header, if there is one, and of the first row of data."""
    numeric = [index for index in filled if _is_numeric(rows[index][:_GLANCE])]
    if not numeric:
        raise NoTableError("it has no rows of numbers; each row must hold one signal's samples and its label")
    first = numeric[0]
    if len(numeric) > 1 and _is_numbered_header(rows[first], rows[numeric[1]], wanted):
        return first, first + 1
    # Titles are narrower than the table, and a row of units or of group names repeats itself.
    wide = [index for index in filled if index < first and 2 * sum(map(bool, rows[index])) >= _width(rows[first])]
    if not wide:
        return None, first
    header = max(wide, key=lambda index: len(set(rows[index]) - {""}))
    # A row with numbers below the header is data, however spoiled.
    spoiled = (index for index in wide if index > header and any(map(is_number, rows[index])))
    return header, next(spoiled, first)


def _width(row: Cells) -> int:
    return sum(map(bool, row))


def _is_numeric(row: Cells) -> bool:
    numbers = sum(map(is_number, row))
    return numbers >= 2 and 3 * numbers >= sum(cell.lower() not in names.MISSING_SAMPLE for cell in row)


def _is_numbered_header(row: Cells, below: Cells, wanted: Wanted) -> bool:
    """Columns are often named 0, 1, 2... or by their times."""
    words = {names.bare(cell) for cell in row if cell and not is_number(cell)}
    asked = {names.bare(name) for name in wanted.columns}
    if any(word in asked or re.fullmatch(_ROLES, word) for word in words - set(map(names.bare, below))):
        return True
    return _rises_evenly(row) and not _rises_evenly(below)


def _rises_evenly(row: Cells) -> bool:
    """Also where it starts again for each channel, or runs backwards."""
    cells = [cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in row[:_GLANCE] if is_number(cell)]
    with np.errstate(invalid="ignore"):
        steps = np.diff(np.array(cells, float))
    return len(steps) >= 2 and bool(steps[0]) and np.isclose(steps, steps[0], rtol=0.05, atol=0).mean() > 0.9


def _has_decimal_commas(sample: list[Cells], wanted: Wanted) -> bool:
    numbers = [cell for row in sample for cell in row[:_GLANCE] if is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for cell in numbers):
        return False
    if not wanted.header and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise InputError(
            f"in numbers such as {commas[0]!r} the comma may mark decimals or thousands; "
            "save them with decimal points, and with no thousands marks"
        )
    return True
