"""Saves the tables about the data: each row's split and label, a sample of each class, and predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.dataset import Dataset
from nas1d.bench.data.splitting.splits import Split
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.tables.table import Table, samples_part, split_part

_MIN_INDEPENDENT_SHARE = 0.9  # of the rows; fewer overlaps hardly narrow an interval


def save_split(folder: ResultsFolder, dataset: Dataset, repeat: int | None, split: Split) -> Split:
    """Store a split and return it, unless the folder has one: a study's split outlives a change of libraries."""
    table, rows = Table(folder, "splits"), np.arange(len(dataset.y))
    part = split_part(dataset.name, repeat)
    columns = {"dataset": [dataset.name] * len(rows), "repeat": [repeat] * len(rows), "split": split.parts.tolist()}
    table.add(part, columns | _keys(dataset, rows) | {"fold": np.ma.masked_less(split.folds, 0)})
    return stored_split(folder, dataset, repeat)


def stored_split(folder: ResultsFolder, dataset: Dataset, repeat: int | None) -> Split:
    """Return a split that the folder has."""
    stored = Table(folder, "splits").read(split_part(dataset.name, repeat))
    return Split(stored["split"].to_numpy().astype(str), stored["fold"].fill_null(-1).to_numpy())


def save_samples(folder: ResultsFolder, dataset: Dataset, split: Split) -> None:
    """Store the first training row of each stratum, such as each class."""
    firsts = dataset.examples(split.rows("train"))
    rows = [
        {"dataset": dataset.name, "label": label, "channel": channel, "values": values}
        for row, label in zip(firsts, dataset.as_text(dataset.y[firsts]).tolist(), strict=True)
        for channel, values in enumerate(dataset.inputs.row(row).T.copy())
    ]
    Table(folder, "samples").add(samples_part(dataset.name), rows)


def save_predictions(
    folder: ResultsFolder,
    run_id: str,
    dataset: Dataset,
    split: Split,
    rows: Indices,
    outputs: Floats,
    thresholds: Sequence[float] | None = None,
) -> None:
    """Store a run's predictions of these rows. Where records or subjects are scored, a row has its unit's outputs."""
    columns = {
        "run_id": [run_id] * len(rows),
        "split": split.parts[rows].tolist(),
        "prediction": dataset.as_text(dataset.task.decide(outputs, thresholds)).tolist(),
        "probabilities": list(outputs) if dataset.task.has_probabilities else [None] * len(rows),
    }
    Table(folder, "predictions").add(run_id, columns | _blocks_as_records(dataset, rows) | _keys(dataset, rows))


def _blocks_as_records(dataset: Dataset, rows: Indices) -> dict[str, Any]:
    """Name each block of overlapping rows as a record, so that no interval takes its rows for independent."""
    if dataset.groups is not None or dataset.records is not None:
        return {}
    blocks = dataset.chains.take(rows).of_row
    if len(np.unique(blocks)) > _MIN_INDEPENDENT_SHARE * len(rows):
        return {}
    return {"record": [f"block {block}" for block in blocks.tolist()]}


def _keys(dataset: Dataset, rows: Indices) -> dict[str, Any]:
    """Return the columns that say which rows these are, with their labels."""
    keys = {"record": dataset.records, "group": dataset.groups, "label": dataset.labels}
    return {"row": rows} | {name: values[rows].tolist() for name, values in keys.items() if values is not None}
