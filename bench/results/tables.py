"""The tables: folders of Parquet files that only ever gain whole files, so that any reader is safe at any time."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nas1d.bench.results.files import written_whole
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.schemas import SCHEMAS
from nas1d.strategies.errors import DamageError, naming

EMPTY_PART = "0"

Rows = Sequence[Mapping[str, Any]]
Columns = Mapping[str, Any]


def split_part(dataset: str, repeat: int | None) -> str:
    return f"{dataset}.{'shared' if repeat is None else repeat}"


class Table:
    def __init__(self, folder: ResultsFolder, name: str) -> None:
        self._path, self._staging, self._schema = (folder.path / name, folder.staging, SCHEMAS[name])

    def create(self) -> None:
        """Start with a file of no rows, because readers fail on an empty folder."""
        if not self._path.exists():
            draft = self._staging / self._path.name
            draft.mkdir(parents=True, exist_ok=True)
            self._write(draft / f"{EMPTY_PART}.parquet", self._schema.empty_table())
            draft.rename(self._path)
        self.add(EMPTY_PART, [])  # it may have been set aside as damaged

    def has(self, part: str) -> bool:
        return self._file(part).exists()

    def add(self, part: str, content: Rows | Columns) -> None:
        """Add a file, unless an earlier attempt already did. Columns that are left out are null."""
        if self.has(part):
            return
        if isinstance(content, Mapping):
            nulls = [None] * len(next(iter(content.values())))
            table = pa.table(dict.fromkeys(self._schema.names, nulls) | dict(content), self._schema)
        else:
            table = pa.Table.from_pylist(content, self._schema)
        self._write(self._file(part), table)

    def cursor(self, run_id: str) -> int:
        """The highest number among a run's parts that are named `RUN_ID.NUMBER`, or 0."""
        return max((int(path.stem.rpartition(".")[2]) for path in self._path.glob(f"{run_id}.*.parquet")), default=0)

    def parts(self) -> list[str]:
        if not self._path.exists():
            return [EMPTY_PART]  # which then reads as damaged
        return sorted(name.removesuffix(".parquet") for name in os.listdir(self._path) if name.endswith(".parquet"))  # noqa: PTH208

    def read(self, *parts: str, damaged: Callable[[Path], None] | None = None) -> pl.DataFrame:
        """The rows of some parts, or else of all. A damaged file is left out if `damaged` takes it."""
        # An absolute path is one that polars cannot take for a URL.
        folder = str(self._path.absolute())
        with naming(self._path):
            parts = parts or tuple(self.parts())
        if (rows := self._parsed([f"{folder}/{part}.parquet" for part in parts])) is not None:
            return rows
        # polars does not say which file it was.
        if half := len(parts) // 2:
            return pl.concat([self.read(*some, damaged=damaged) for some in (parts[:half], parts[half:])])
        return self._read_doubtful(self._file(parts[0]), damaged) if parts else self.frame([])

    def _read_doubtful(self, file: Path, damaged: Callable[[Path], None] | None) -> pl.DataFrame:
        """Only its content can show damage: a file that the system will not give us may be sound."""
        with naming(file), contextlib.suppress(FileNotFoundError):
            if (rows := self._parsed(file.read_bytes())) is not None:
                return rows
        if damaged is None:
            raise DamageError(f"{file} is damaged; delete it, and give the study's command again")
        damaged(file)
        return self.frame([])

    def _parsed(self, source: list[str] | bytes) -> pl.DataFrame | None:
        with contextlib.suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            rows = pl.read_parquet(source, glob=False, hive_partitioning=False)
            if rows.schema == self.frame([]).schema:
                return rows
        return None

    def frame(self, rows: Rows) -> pl.DataFrame:
        """Rows that are not stored yet, as `read` would give them."""
        return pl.DataFrame(pa.Table.from_pylist(rows, self._schema))

    def _file(self, part: str) -> Path:
        return self._path / f"{part}.parquet"

    def _write(self, path: Path, table: Any) -> None:
        with written_whole(path, self._staging) as file:
            pq.write_table(table, file, compression="zstd")


def create_tables(folder: ResultsFolder) -> None:
    for name in SCHEMAS:
        Table(folder, name).create()
