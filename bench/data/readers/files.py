"""Picks the reader for a file of labelled rows.

To add a format, write a function that takes a path and `ReadOptions` and returns `RawRows`, as `ts.read_ts` does.
Then add a line to `READERS`. For a kind of table, return a `Sheet` as `parquet.read_parquet` does, and wrap the
function in `TableReader`: the label, subject and sample columns are then found as in any other table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from nas1d.bench.data.ecg.formats.suffixes import ARRAY_SUFFIXES, TEXT_SUFFIXES
from nas1d.bench.data.readers.arff import read_arff
from nas1d.bench.data.readers.array_files.rows import read_array_file
from nas1d.bench.data.readers.formats import format_of, is_raw_record
from nas1d.bench.data.readers.npz import read_npz
from nas1d.bench.data.readers.tabular.columns import sheet_rows
from nas1d.bench.data.readers.tabular.delimited import read_delimited
from nas1d.bench.data.readers.tabular.excel import read_excel
from nas1d.bench.data.readers.tabular.parquet import read_parquet
from nas1d.bench.data.readers.tabular.sheet import Sheet, Wanted
from nas1d.bench.data.readers.ts import read_ts
from nas1d.bench.data.readers.unsupported import advice_for
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.strategies.core.errors import InputError, naming


@dataclass(frozen=True)
class TableReader:
    """Makes a reader of rows from a function that parses one kind of table."""

    parse: Callable[[Path, Wanted], Sheet]

    def __call__(self, path: Path, reading: ReadOptions) -> RawRows:
        """Return the labelled rows of the table in a file."""
        test_column = reading.test_where.column if reading.test_where else None
        named = [name for name in (reading.label, reading.group, test_column, *reading.by) if name]
        wanted = Wanted(columns=tuple(named), sheet=reading.sheet, ignore=reading.ignore)
        return sheet_rows(self.read_sheet(path, wanted), reading)

    def read_sheet(self, path: Path, wanted: Wanted) -> Sheet:
        """Return the file's table, without the columns that the user ignores."""
        if not path.stat().st_size:
            raise InputError("the file is empty; save or copy it again")
        try:
            sheet = self.parse(path, wanted)
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0][:200]
            raise InputError(f"it is damaged or cut short ({cause}); save it again") from error
        return replace(sheet, header=sheet.header.without(wanted.ignore))


# The keys are the suffixes that `format_of` returns. Where a folder has a data set in several formats, the first of
# these is read.
READERS: dict[str, Callable[[Path, ReadOptions], RawRows]] = {
    ".ts": read_ts,
    ".npz": read_npz,
    ".tsv": TableReader(read_delimited),
    ".txt": TableReader(read_delimited),
    ".csv": TableReader(read_delimited),
    ".parquet": TableReader(read_parquet),
    ".pq": TableReader(read_parquet),
    ".xlsx": TableReader(read_excel),
    ".xlsm": TableReader(read_excel),
    ".xls": TableReader(read_excel),
    ".ods": TableReader(read_excel),
    ".arff": TableReader(read_arff),
    **dict.fromkeys(ARRAY_SUFFIXES, read_array_file),
}


def read_file(path: Path, reading: ReadOptions) -> RawRows:
    """Return the rows of a file in any format that has a reader."""
    with naming(path):
        suffix = format_of(path)
        # A few rows can pass for the leads of one record, but not if the user names their labels.
        if not (reading.label and suffix in ARRAY_SUFFIXES) and is_raw_record(path):
            form = ", with one signal in a column for each lead" if suffix in TEXT_SUFFIXES else ""
            raise InputError(
                f"it is a raw record{form}, and holds no labelled rows; give it to predict or annotate, or run prepare "
                "on a folder of such records"
            )
        if suffix not in READERS:
            raise InputError(advice_for(suffix) or f"only {', '.join(READERS)} files are read; save it as one of them")
        return READERS[suffix](path, reading)


def read_sheet(path: Path, wanted: Wanted) -> Sheet:
    """Return the table in a file, such as a table of labels, without looking for signals in it."""
    reader = READERS.get(format_of(path))
    if not isinstance(reader, TableReader):
        suffixes = [suffix for suffix, other in READERS.items() if isinstance(other, TableReader)]
        raise InputError(f"a table must be one of {', '.join(suffixes)}; save it in one of these formats")
    return reader.read_sheet(path, wanted)
