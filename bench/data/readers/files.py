"""Picks the reader for a file."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from nas1d.bench.data.readers.columns import sheet_rows
from nas1d.bench.data.readers.delimited import read_delimited
from nas1d.bench.data.readers.excel import read_excel
from nas1d.bench.data.readers.npz import read_npz
from nas1d.bench.data.readers.parquet import read_parquet
from nas1d.bench.data.readers.sheet import Sheet, Wanted
from nas1d.bench.data.readers.ts import read_ts
from nas1d.bench.data.reading import Reading, Rows
from nas1d.strategies.errors import InputError, naming

_ROWS: dict[str, Callable[[Path, Reading], Rows]] = {".ts": read_ts, ".npz": read_npz}
_SHEETS: dict[str, Callable[[Path, Wanted], Sheet]] = {
    **dict.fromkeys((".tsv", ".txt", ".csv"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_excel),
}
# Where a folder has a data set in several forms, the first of these is read.
SUFFIXES = (*_ROWS, *_SHEETS)


def read_file(path: Path, reading: Reading) -> Rows:
    suffix = path.suffix.lower()
    with naming(path):
        if suffix not in SUFFIXES:
            raise InputError(f"only {', '.join(SUFFIXES)} files hold rows; raw ECG records go through prepare first")
        if suffix in _ROWS:
            return _ROWS[suffix](path, reading)
        named = (reading.label, reading.group, reading.test_where and reading.test_where.column, *reading.by)
        return sheet_rows(read_sheet(path, Wanted(tuple(name for name in named if name), reading.sheet)), reading)


def read_sheet(path: Path, wanted: Wanted) -> Sheet:
    if path.suffix.lower() not in _SHEETS:
        raise InputError(f"a table must be one of {', '.join(_SHEETS)}")
    if not path.stat().st_size:
        raise InputError("the file is empty; save or copy it again")
    try:
        return _SHEETS[path.suffix.lower()](path, wanted)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"it is damaged or cut short ({str(error).splitlines()[0][:200]}); save it again") from error
