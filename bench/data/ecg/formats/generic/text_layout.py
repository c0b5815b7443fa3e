"""Works out from a text file's first lines whether it is a record, and what each of its columns is."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import mode

import numpy as np

from nas1d.bench.data.ecg.formats.generic.channels import VOLTAGE, name_and_unit
from nas1d.bench.data.ecg.formats.generic.sample_times import CLOCK, is_time
from nas1d.bench.data.ecg.formats.generic.text_preamble import Preamble, read_preamble
from nas1d.bench.data.ecg.leads import is_ecg
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.rates import RATE_NAME
from nas1d.bench.data.readers.tabular.layout import is_number, split_line
from nas1d.bench.data.readers.text import read_first_lines
from nas1d.strategies.core.errors import InputError

SIGNAL, TIME, RATE, KEY, LABEL, COUNTER, TEXT = "signal", "time", "rate", "key", "label", "counter", "text"

_HEAD_BYTES = 2**15
_MAX_LINES = 200
_SAMPLE_LINES = 50
_LAST_LINES = 20  # of those; they lie below any preamble, and show how the samples are written
_MAX_COLUMNS = 300
_MIN_SAMPLES = 16
_MAX_AXES = 6
_KEY_NAME = "|".join([names.RECORD, names.SUBJECT, names.PERSON_NAME, names.GROUP, names.ID, names.SPLIT])
_COUNTER_NAME = rf"{names.INDEX}|samples?(nr|num|number|index)?|[in]|count(er)?|frame"
_SPAN_NAME = r"(start|end|stop|onset|duration)(time|sample)?(s|ms|sec|seconds)?"
_SPACE_IN_TITLE = re.compile(r"(?i)(?<=[^\W_]) (?=[(\[])|(?<=\blead) (?=\w)")  # as in "Lead II (mV)"
_UNIT_CELL = rf"{VOLTAGE}|[(\[].*[)\]]|s|sec|seconds|ms|g|hh:mm.*"

Cells = list[str]


class NoRecordError(InputError):
    """Says why a text file, which is not damaged, is not a record."""


@dataclass(frozen=True)
class Column:
    """Describes one column of a text record."""

    name: str
    unit: str
    role: str
    first_cell: str


@dataclass(frozen=True)
class TextLayout:
    """Describes where a text record's samples are, and how they are written."""

    separator: str  # a space stands for any run of them
    has_decimal_commas: bool
    first_line: int  # the index of the first line of samples
    columns: tuple[Column, ...]
    preamble: Preamble

    def with_role(self, *roles: str) -> list[int]:
        """Return the positions of the columns that have one of these roles."""
        return [position for position, column in enumerate(self.columns) if column.role in roles]

    @property
    def describes_signals(self) -> bool:
        """Return whether it names a lead, or states a voltage or a rate, as no table of labels does."""
        signals = [self.columns[position] for position in self.with_role(SIGNAL)]
        return bool(self.preamble.rate) or any(map(_is_lead, signals))


def is_clearly_a_record(path: Path) -> bool:
    """Return whether a text file can only be one record, and never a table with a signal in each row."""
    with suppress(InputError):
        layout = find_text_layout(path)
        signals = [layout.columns[position] for position in layout.with_role(SIGNAL)]
        is_timed = layout.with_role(TIME) and len(signals) <= _MAX_AXES
        names_a_lead = any(_names_a_lead(column.name) for column in signals)
        return not layout.with_role(KEY, LABEL, TEXT) and bool(len(signals) == 1 or is_timed or names_a_lead)
    return False


def find_text_layout(path: Path) -> TextLayout:
    """Return a text record's layout. It raises `NoRecordError` for a table of labels, or for any other text."""
    numbered = enumerate(read_first_lines(path, _HEAD_BYTES)[:_MAX_LINES])
    lines = {index: line for index, line in numbered if line.strip(' \t,;|"')}
    if not lines and path.stat().st_size < _HEAD_BYTES:
        raise InputError("the file is empty; export or copy it again")
    texts = [line.lstrip("#% ") for line in lines.values()]
    separator = _find_separator(texts)
    # Below the first line of numbers, a few more are enough, and a folder may have thousands of files.
    numeric = (index for index, text in enumerate(texts) if re.fullmatch(r"[-+\d.,;\se]+", text))
    rows = [_cells(text, separator) for text in texts[: next(numeric, len(texts)) + _SAMPLE_LINES]]
    if not rows or max(map(len, rows)) > _MAX_COLUMNS:
        raise NoRecordError(
            "its lines are too long for a record, which has a line for each sample and a column for each lead; "
            "transpose it or, if each line is a labelled signal, give it to search or run"
        )
    start = _first_sample(rows)
    width = mode(map(len, rows[start:]))
    titles, units, header = _header(rows, start, width, separator)
    start += _is_numbered_header(rows[start:]) and not titles
    samples = rows[start:]
    has_decimal_commas = any("," in cell and is_number(cell) for row in samples for cell in row)
    preamble = read_preamble(texts[:header], has_decimal_commas)
    by_column = list(zip_longest(*samples, fillvalue=""))
    described = list(zip_longest(titles, units, by_column, fillvalue=""))
    is_axis = {"x", "z"} <= {names.bare(name_and_unit(title)[0]) for title in titles}
    columns = tuple(
        _column(title, unit, cells, is_first=position == 0 and width > 1, is_axis=is_axis, has_header=any(titles))
        for position, (title, unit, cells) in enumerate(described)
    )
    layout = TextLayout(separator, has_decimal_commas, list(lines)[start], columns, preamble)
    _refuse_table(layout, samples)
    return layout


def _find_separator(lines: Sequence[str]) -> str:
    last = lines[-_LAST_LINES:]
    for separator in "\t;|":
        if 2 * sum(separator in line for line in last) > len(last):
            return separator
    if _is_one_decimal_column(lines):
        return ";"
    spaced_decimals = sum(bool(re.search(r"\d,\d+ +-?\d+,\d", line)) for line in last)
    return "," if 2 * sum("," in line for line in last) > len(last) and not spaced_decimals else " "


def _is_one_decimal_column(lines: Sequence[str]) -> bool:
    """Return whether lines such as `-74,750` are one number each, as a watch writes them in much of the world."""
    is_sample = [re.fullmatch(r"-?\d+(,\d+)?", line.strip()) is not None for line in lines]
    if not any(is_sample) or not all(is_sample[max(is_sample.index(True), len(lines) - _LAST_LINES) :]):
        return False
    above, samples = lines[: is_sample.index(True)], lines[is_sample.index(True) :]
    if any(re.search(r"^-0,|,0\d", line) for line in samples) or len({"," in line for line in samples}) > 1:
        return True
    if above and re.fullmatch(r"[^,:=]+", above[-1]) and _is_lead(Column(*name_and_unit(above[-1]), SIGNAL, "")):
        return True
    return bool(read_preamble(above, has_decimal_commas=True).lead)


def _cells(line: str, separator: str) -> Cells:
    """Return a line's cells without their quotes, and without the empty ones at its end."""
    if separator == " ":
        line = _SPACE_IN_TITLE.sub("", line.strip())
    # PhysioNet's converter quotes with apostrophes.
    cells = [cell.strip("'") for cell in split_line(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return is_number(cell) or re.search(CLOCK, cell) is not None


def _first_sample(rows: Sequence[Cells]) -> int:
    """Return the index of the first row that has values where the last rows have them."""
    last = rows[-_LAST_LINES:]
    columns = enumerate(zip_longest(*last, fillvalue=""))
    numeric = {position for position, cells in columns if 2 * sum(map(_is_value, cells)) >= len(last)}
    for index, row in enumerate(rows):
        values = {position for position, cell in enumerate(row) if _is_value(cell)}
        gaps = {position for position, cell in enumerate(row) if cell.lower() in names.MISSING_SAMPLE}
        if values and values <= numeric and 2 * len((values | gaps) & numeric) > len(numeric):
            return index
    if (
        len(rows) == 1
        and any(_names_a_lead(name_and_unit(cell)[0]) for cell in rows[0])
        and max(map(len, rows[0])) < _MIN_SAMPLES
    ):
        raise InputError("it has a header and no samples; export or copy it again")
    raise NoRecordError("it has no column of numbers; a record has a line for each sample, and a column for each lead")


def _header(rows: Sequence[Cells], start: int, width: int, separator: str) -> tuple[Cells, Cells, int]:
    """Return the columns' titles, their units, and the index of the first row that gives either."""
    titles: Cells = []
    units: Cells = []

    def fits(index: int) -> bool:
        return index >= 0 and len(rows[index]) >= width - 1 and not any(map(is_number, rows[index]))

    def are_units(row: Cells) -> bool:
        return 2 * sum(bool(re.fullmatch(_UNIT_CELL, names.visible(cell))) for cell in row) > sum(map(bool, row))

    def lies_below_leads(index: int) -> bool:
        has_lead = [any(_names_a_lead(name_and_unit(cell)[0]) for cell in row) for row in rows[index - 1 : index + 1]]
        return width > 2 and has_lead == [True, False]

    has_two_rows = fits(start - 1) and fits(start - 2) and len(rows[start - 2]) == width
    if has_two_rows and (are_units(rows[start - 1]) or lies_below_leads(start - 1)):
        start -= 1
        units = [cell.strip("()[]-") for cell in rows[start]]
    if fits(start - 1):
        row = rows[start - 1]
        # One column may lie below a field, as in "Unit,mV" or "Unit: mV", and two below "Einheit,mV".
        stated = read_preamble([",".join(row)], has_decimal_commas=False)
        is_field = len(row) <= 2 and (stated.rate or stated.lead or stated.unit) and not is_time(row[0])
        # The last columns may be empty, but a title has more words than there are columns too.
        is_as_wide = len(row) == width or (len(row) > width > 1 and separator != " ")
        if is_as_wide and (not is_field or are_units(row) or units):
            start -= 1
            titles = row
        elif len(row) == width - 1 > 1 and rows[-1][0].isdecimal():  # R names no column for its row names
            start -= 1
            titles = ["", *row]
    return titles, units, start


def _is_numbered_header(rows: Sequence[Cells]) -> bool:
    """Return whether the first row is the 0, 1, 2... with which pandas heads columns that have no names."""
    first = rows[0][1:] if rows[0][:1] == [""] else rows[0]
    if len(rows) < 2 or first != list(map(str, range(len(first)))):
        return False
    return len(first) > 2 or first != rows[0] or not any(cell.lstrip("-").isdigit() for cell in rows[1])


def _column(title: str, unit: str, cells: Sequence[str], *, is_first: bool, is_axis: bool, has_header: bool) -> Column:
    name, own_unit = name_and_unit(title)
    filled = [cell for cell in cells if cell.lower() not in names.MISSING_SAMPLE]
    numbers = [float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for cell in filled if is_number(cell)]
    rises = len(numbers) > 2 and bool((np.diff(numbers) > 0).all())
    counts = len(numbers) > 2 and bool((np.diff(numbers) == 1).all())
    if names.is_named(name, _KEY_NAME):
        role = KEY
    elif names.is_named(name, f"{names.LABEL}|{_SPAN_NAME}") and not (is_axis and names.bare(name) == "y"):
        role = LABEL
    elif 2 * len(numbers) < len(filled):
        role = TIME if 2 * sum(map(_is_value, filled)) > len(filled) else TEXT
    elif is_time(name):
        role = TIME
    elif counts and (is_first or (name and names.is_named(name, _COUNTER_NAME))):
        role = COUNTER
    elif rises and is_first and len(numbers) >= _MIN_SAMPLES and _is_steady(numbers):
        role = TIME
    elif names.is_named(name, RATE_NAME) and len(set(numbers)) == 1:
        role = RATE
    else:
        role = SIGNAL if title or (filled and not (has_header and is_first)) else TEXT
    return Column(name, own_unit or unit, role, filled[0] if filled else "")


def _is_steady(numbers: Sequence[float]) -> bool:
    """Return whether numbers rise by one step but for rounding, as times do and a signal's drift does not."""
    return bool(np.ptp(numbers - np.linspace(numbers[0], numbers[-1], len(numbers))) <= np.median(np.diff(numbers)))


def _names_a_lead(name: str) -> bool:
    """Return whether a name is a lead's. V1 and ecg_1 are not counted, since they also number a row's samples."""
    return is_ecg(name) and not re.search(r"\d", name)


def _is_lead(column: Column) -> bool:
    return _names_a_lead(column.name) or re.fullmatch(VOLTAGE, column.unit) is not None


def _refuse_table(layout: TextLayout, samples: Sequence[Cells]) -> None:
    """Refuse a table that has a line for each record or event, and not for each sample."""
    for position in layout.with_role(KEY):
        if len({row[position] for row in samples if position < len(row)}) > 1:
            raise NoRecordError(
                f"its column {layout.columns[position].name!r} names several records or people, and a file must hold "
                "one record; if each line is a labelled signal, give it to search or run"
            )
    if not layout.with_role(SIGNAL):
        raise NoRecordError("none of its columns holds a signal")
    if layout.describes_signals:
        return
    firsts = [int(row[0]) for row in samples if row and row[0].isdecimal()]
    are_keys = len(firsts) == len(samples) and firsts == sorted(firsts) and 1 < len(set(firsts)) < len(firsts)
    is_timed = bool(layout.with_role(TIME))
    if (
        len(samples) < _MIN_SAMPLES
        or (layout.with_role(KEY, LABEL, TEXT) and not is_timed)
        or (are_keys and len(layout.columns) > 1 and not is_timed)
    ):
        raise NoRecordError(
            "it seems to be a table of labels or of rows; if it is a record, head its columns with their names and "
            "units, such as time (s) and II (mV)"
        )
