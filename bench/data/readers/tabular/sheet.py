"""Holds a table that was read from any format. Its errors point at the cell as the user sees it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Texts
from nas1d.bench.data.labels.coded_values import OVER_89, may_be_codes
from nas1d.bench.data.labels.diagnosis_codes import is_plain_list, listing_cell, pairs_codes
from nas1d.bench.data.labels.targets import FEW_LABELS, one_spelling
from nas1d.bench.data.readers.names import (
    ERROR_CELLS,
    MISSING_KEY,
    MISSING_SAMPLE,
    NOT_FOUND_CELLS,
    bare,
    is_named,
    listed,
    plain,
    visible,
)
from nas1d.strategies.core.errors import InputError

MAX_COLUMNS = 100_000

_MAX_EXACT_FLOAT = 2**53
_ICD9_CODE = r"(\d{3}|V\d\d|E\d{3})(\.\d\d?)?|V\d{3,4}|E\d{4}|\d{4,5}"
_HIDDEN_AGE = rf"{OVER_89}|(89|90) ?\+"
_ROUNDED_KEY = r"^\d[.,]\d{1,5}E\+1\d$"


@dataclass(frozen=True)
class Wanted:
    """Tells a table's reader what to look for."""

    columns: tuple[str, ...] = ()  # they are kept as text, since keys lose digits as floats
    sheet: str | None = None
    header: str | None = None  # for a table of metadata, not signals: a pattern for a name in its header
    ignore: tuple[str, ...] = ()  # the columns that --ignore names


@dataclass(frozen=True)
class Header:
    """Names a table's columns. They count from 0 here, and from 1 in messages and flags."""

    names: tuple[str, ...] | None
    columns: Sequence[int]
    is_made_up: bool = False  # a table of metadata with no header is given names
    ignored: tuple[int, ...] = ()  # the columns that --ignore has removed

    @property
    def all_columns(self) -> list[int]:
        """Return every column of the file, including the ignored ones."""
        return sorted([*self.columns, *self.ignored])

    @property
    def held(self) -> str:
        """Return the clause of a message that says which columns there are."""
        # Samples' names would crowd out the others.
        columns = sorted(self.columns, key=lambda column: self.name(column)[-1:].isdigit())
        return f"it has {listed(map(self.title, columns), 30)}" if self.names else "it has no header"

    def name(self, column: int) -> str:
        """Return a column's name, which is empty if it has none."""
        return self.names[column] if self.names else ""

    def title(self, column: int) -> str:
        """Return how a message refers to a column: by its quoted name, or else by its number."""
        return repr(self.name(column)) if self.name(column) else str(column + 1)

    def named(self, pattern: str) -> list[int]:
        """Return the columns whose names fit the pattern."""
        return [column for column in self.columns if self.names and is_named(self.names[column], pattern)]

    def matching(self, text: str) -> list[int]:
        """Return the columns that a flag's text means: a name with * as a wildcard, a number, `first` or `last`."""
        wanted = text.strip().casefold()
        if self.names:
            spelled = {column: self.names[column].casefold() for column in self.columns}
            has_wildcard = "*" in wanted
            matches = [
                column
                for column, name in spelled.items()
                if name == wanted or (has_wildcard and fnmatchcase(name, wanted))
            ]
            if not matches and bare(wanted):
                matches = [column for column, name in spelled.items() if bare(name) == bare(wanted)]
            if matches:
                return matches
        if wanted in ("first", "last"):
            return [self.columns[0 if wanted == "first" else -1]]
        return [column for column in self.columns if wanted == str(column + 1)]

    def without(self, ignored: Sequence[str]) -> "Header":
        """Return the header without the columns that these texts mean."""
        removed = set[int]()
        for text in ignored:
            # Where nothing matches, `find` raises the error that lists the columns.
            removed.update(self.matching(text) or [self.find(text)])
        columns = [column for column in self.columns if column not in removed]
        if not columns:
            raise InputError("--ignore leaves no column; ignore fewer")
        return replace(self, columns=columns, ignored=(*self.ignored, *removed))

    def find(self, text: str) -> int:
        """Return the one column that a flag's text means, or raise `InputError`."""
        matches = self.matching(text)
        if len(matches) > 1:
            raise InputError(
                f"columns {listed(column + 1 for column in matches)} all fit {text!r}; give the number of one"
            )
        if not matches:
            raise InputError(f"there is no column {text!r}; {self.held}. Give a name, a number from 1, first or last")
        return matches[0]


@dataclass(frozen=True)
class Sheet:
    """Holds a table's cells, and gives its columns as texts, keys, labels or numbers."""

    header: Header
    frame: pl.DataFrame  # its columns are named by their index
    row_numbers: Indices
    decimal_comma: bool = False
    notes: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()  # the lines above the data, other than the header

    def cell_error(self, row: int | np.integer[Any], column: int, problem: str) -> InputError:
        """Return an error that names a cell's row and column as the file has them."""
        return InputError(f"row {self.row_numbers[row]}, column {self.header.title(column)}: {problem}")

    def is_list(self, column: int) -> bool:
        """Return whether each cell of a column holds a list."""
        return isinstance(self.frame[str(column)].dtype, pl.List | pl.Array)

    def texts(self, column: int) -> list[str]:
        """Return a column's cells as text. A missing cell is empty."""
        series = self.frame[str(column)]
        if series.dtype == pl.List(pl.String):
            series = "[" + series.list.join(", ") + "]"
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            raise InputError(
                f"column {self.header.title(column)} must hold text or numbers, not {series.dtype}; convert it"
            )
        cells = series.cast(pl.String).fill_null("")
        distinct = cells.unique()
        return cells.replace_strict(distinct, list(map(plain, distinct)), return_dtype=pl.String).to_list()

    def valid_texts(self, column: int) -> Texts:
        """Return a column's texts, none of which may be a spreadsheet's error."""
        cells = np.array(self.texts(column))
        failed = np.isin(np.strings.lower(cells), ERROR_CELLS)
        if failed.any():
            raise self.cell_error(failed.argmax(), column, _failed_formula(str(cells[failed.argmax()])))
        return cells

    def keys(self, column: int, role: str, may_be_empty: bool = False) -> Texts:
        """Return a column's texts, none of which may be missing. `role`, such as "subject", is for messages."""
        cells = self.valid_texts(column)
        rounded = pl.Series(cells).str.contains(_ROUNDED_KEY).to_numpy()
        if role != "label" and rounded.any():
            problem = f"a spreadsheet has rounded this {role}'s key to {cells[rounded.argmax()]}; save the keys as text"
            raise self.cell_error(rounded.argmax(), column, problem)
        missing = np.isin(np.strings.lower(cells), MISSING_KEY) & ~((cells == "") & may_be_empty)
        if missing.any():
            raise self.cell_error(missing.argmax(), column, f"the {role} is missing; fill it in or delete the row")
        return cells

    def labels(self, column: int, are_lists: bool = False) -> NDArray[Any]:
        """Return a column's labels, as numbers if all of them are numbers. Among lists, an empty cell is no label."""
        if are_lists or ("" in (texts := self.texts(column)) and self._lists_labels(texts)):
            return self.keys(column, "label", may_be_empty=True)
        cells = self.keys(column, "label")
        labels, stray = typed_labels(cells.tolist(), self.decimal_comma and not pairs_codes(cells.tolist()))
        if stray is not None:
            problem = f"the label {str(cells[stray])!r} is not a finite number, as the others are; correct it"
            raise self.cell_error(stray, column, problem)
        return labels

    def _lists_labels(self, texts: list[str]) -> bool:
        cells = list(set(texts) - {""})
        labels, _ = typed_labels(cells, self.decimal_comma and not pairs_codes(cells))
        return labels.dtype.kind == "U" and is_plain_list(cells)

    def numbers(self, column: int) -> NDArray[np.float64] | None:
        """Return a column's numbers with NaN for other cells, or None if the column is mostly text."""
        series = self.frame[str(column)]
        if series.dtype.is_numeric():
            return series.cast(pl.Float64).to_numpy()
        if series.dtype != pl.String:
            return None
        values, not_numbers = parse_numbers(series, self.decimal_comma, pl.Float64)
        return None if not_numbers.sum() > values.is_not_null().sum() else values.to_numpy()

    def samples(self, columns: Sequence[int]) -> Floats:
        """Return these columns as an array of rows x columns, with NaN for gaps."""
        x = pl.DataFrame([self._samples(column) for column in columns]).to_numpy(order="c")
        if not np.isfinite(x).all():
            infinite = np.isinf(x)
            if infinite.any():
                row, position = divmod(int(infinite.argmax()), len(columns))
                problem = "it is infinite or too large; correct it, or leave it empty as a gap"
                raise self.cell_error(row, columns[position], problem)
            empty = np.isnan(x).all(axis=1)
            if empty.any():
                raise self.cell_error(
                    empty.argmax(), columns[0], "the signal that starts here is empty; delete the row"
                )
        return x

    def _samples(self, column: int) -> pl.Series:
        """Return one column as float32, and refuse a cell that is neither a number nor a gap."""
        series = self.frame[str(column)]
        if series.dtype.is_numeric() or series.dtype in (pl.Null, pl.Boolean):
            return series.cast(pl.Float32)
        cells = series if series.dtype == pl.String else pl.Series(series.name, self.texts(column))
        values, not_numbers = parse_numbers(cells, self.decimal_comma)
        if not_numbers.any():
            row = int(not_numbers.arg_true()[0])
            example = "-1234,5" if self.decimal_comma else "-1234.5"
            problem = f"{str(series[row])[:40]!r} is not a number; write it as {example}, or leave it empty as a gap"
            if str(series[row]).lower() in (*ERROR_CELLS, *NOT_FOUND_CELLS):
                problem = f"{_failed_formula(series[row])}, or leave it empty as a gap"
            raise self.cell_error(row, column, problem)
        return values


def _failed_formula(cell: str) -> str:
    return f"{cell!r} is a spreadsheet's error, not a value; correct its formula"


def parse_numbers(
    cells: pl.Series, decimal_comma: bool = False, dtype: type[pl.DataType] = pl.Float32
) -> tuple[pl.Series, pl.Series]:
    """Return the cells as numbers, with null for a gap, and a mask of the cells that are neither."""
    cells = cells.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    # Beside decimal commas a point may mark thousands, so it must not parse.
    spelled = cells.str.replace_many([",", "."], [".", ","]) if decimal_comma else cells
    values = spelled.cast(dtype, strict=False)
    return values, values.is_null() & ~cells.fill_null("").str.to_lowercase().is_in(MISSING_SAMPLE)


def typed_labels(cells: list[str], decimal_comma: bool = False) -> tuple[NDArray[Any], int | None]:
    """Return the labels, as numbers if all are numbers and otherwise as text.

    The second value is the index of a label that is no finite number although the others are measurements, or None.
    """
    series = pl.Series(cells, dtype=pl.String)
    values = parse_numbers(series, decimal_comma, pl.Float64)[0].to_numpy()
    finite, distinct = np.isfinite(values), set(cells)
    are_codes = all(re.fullmatch(_ICD9_CODE, cell) for cell in distinct)
    if finite.all():
        if np.abs(values).max(initial=0) >= _MAX_EXACT_FLOAT and series.str.contains(r"^-?[0-9]+$").all():
            whole = series.cast(pl.Int64, strict=False)
            return np.array(cells) if whole.has_nulls() else whole.to_numpy(), None
        # 410.1 and 410.10 are two diagnoses.
        numbers = np.unique(values)
        are_apart = are_codes and len(numbers) < len(distinct) and may_be_codes(numbers, len(cells))
        return np.array(cells) if are_apart else values, None
    texts = one_spelling(np.array(cells), visible)
    if are_codes:
        return texts, None
    if listing_cell({cell for cell, is_number in zip(cells, finite, strict=True) if not is_number or cell.isdigit()}):
        return texts, None
    measured = len(np.unique(values[finite])) > FEW_LABELS or (values[finite] % 1).any()
    measured = measured or any(re.fullmatch(_HIDDEN_AGE, cell) for cell in distinct)
    is_stray = np.isinf(values).any() or (measured and finite.mean() > 0.5)
    return texts, int(finite.argmin()) if is_stray else None


def require_few_columns(count: int) -> None:
    """Refuse a table that has more than `MAX_COLUMNS` columns."""
    if count > MAX_COLUMNS:
        raise InputError(f"it has {count:,} columns, and the limit is {MAX_COLUMNS:,}; save long signals as .npz")
