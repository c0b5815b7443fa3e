"""Finds the raw records that a saved model is to be applied to, with the side features that it needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.entries import RecordEntry, find_entries, join_table
from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.reading import ReadOptions
from nas1d.strategies.core.errors import InputError
from nas1d.tui.common.text import log


@dataclass(frozen=True)
class FeatureTable:
    """Names a table with a row for each record, and its column of the records' names."""

    path: Path
    record: str | None = None


def find_records(
    source: Path, config: PreprocessingConfig, reading: ReadOptions, table: FeatureTable | None
) -> list[RecordEntry]:
    """Return the records, each with its row of the table. One that has no row keeps its own fields."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    entries = find_entries(source, reading.file_defaults, tables=[table.path] if table else [], notify=log)
    if table is None:
        return entries
    if not config.features:
        raise InputError("the model takes no side features from a table; leave --labels out")
    # The table needs no column of labels, so a feature stands in for that.
    selection = RecordSelection(label=config.features[0], features=config.features)
    cohort = join_table(entries, selection, table.path, table.record, reading.sheet, reading.ignore)
    rows = {entry.key: entry.metadata for entry in cohort.entries}
    if unlisted := [entry.key for entry in entries if entry.key not in rows]:
        log(f"{table.path} has no row for {listed(unlisted)}.")
    return [replace(entry, metadata=rows.get(entry.key, {})) for entry in entries]


def refuse_absent_features(config: PreprocessingConfig, features: Sequence[Floats | None]) -> None:
    """Refuse records of which none gives a field that the model takes. `features` has some rows of each."""
    known = [rows[0, -len(config.features) :] for rows in features if rows is not None]
    if config.features and known:
        absent = np.array(config.features)[np.isnan(known).all(axis=0)]
        if len(absent):
            raise InputError(f"the model takes {listed(absent)}, which no record gives; give a table as --labels")
