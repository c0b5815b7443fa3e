"""Turns a DATA argument into a data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from nas1d.bench.data import synthetic
from nas1d.bench.data.arrays import thread_pool
from nas1d.bench.data.dataset import Dataset, make_dataset
from nas1d.bench.data.features import missing_features
from nas1d.bench.data.labels.coded_values import CODE_NAME, refuse_coded_ages
from nas1d.bench.data.labels.targets import CLASSIFICATION
from nas1d.bench.data.public.catalogue import ARCHIVE_PREFIX, RECORD_SETS, archive_pair, prepared_rows
from nas1d.bench.data.readers.files import read_file
from nas1d.bench.data.readers.formats import is_raw_record
from nas1d.bench.data.readers.names import is_named
from nas1d.bench.data.readers.pairs import find_pair, has_pair, read_pair, test_file_beside
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.bench.data.units import resolve_unit
from nas1d.strategies.core.errors import InputError, naming


def load_datasets(sources: Sequence[str], reading: ReadOptions | None = None) -> list[Dataset]:
    """Load several data sets, which must differ in name and content."""
    if reading and reading.test_file and len(sources) > 1:
        raise InputError("--test goes with one DATA file; put each pair of files in a folder of its own")
    datasets = [load_dataset(source, reading) for source in sources]
    for dataset in datasets:
        _compute_together(dataset)
    for first, second in combinations(datasets, 2):
        if first.name == second.name or first.fingerprint == second.fingerprint:
            raise InputError(f"{first.name} and {second.name} have the same name or the same content; each must differ")
    return datasets


def _compute_together(dataset: Dataset) -> None:
    """Make the three passes over the samples that every study needs, side by side. The data set keeps the results."""
    with thread_pool() as threads:
        list(threads.map(getattr, (dataset, dataset.inputs, dataset), ("chains", "digests", "fingerprint")))


def load_dataset(source: str, reading: ReadOptions | None = None) -> Dataset:
    """Load a file, a folder or a named data set, and check it."""
    reading = reading or ReadOptions()
    title, rows = read_source(source, reading)
    assert rows.y is not None
    name = name_for(title)
    with naming(source):
        split = rows.split
        if reading.test_where:
            if rows.chosen is None or not rows.chosen.any() or rows.chosen.all():
                share = "every" if rows.chosen is not None and rows.chosen.any() else "no"
                raise InputError(f"--test-where: {reading.test_where} in {share} row; give another column or value")
            split = np.where(rows.chosen, "test", "train")
        task, positive = reading.task or rows.task, reading.positive or rows.preparation.positive
        dataset = make_dataset(
            name,
            rows.x,
            rows.y,
            rows.groups,
            rows.records,
            split,
            task=task,
            positive=positive,
            classes=rows.classes,
            features=rows.features,
            feature_names=rows.feature_names,
        )
        unit = resolve_unit(reading.unit, dataset.y, dataset.records, dataset.groups)
    rate_notes = [f"Sampled at {rows.rate:g} Hz."] if rows.rate else []
    return replace(
        dataset,
        synthetic=source == synthetic.NAME,
        notes=(*rows.notes, *rate_notes, *dataset.notes),
        channels=rows.channels,
        split_by_rule=rows.split_by_rule or rows.chosen is not None,
        known_overlap=rows.known_overlap,
        unit=unit,
        preparation=rows.preparation,
        rate=rows.rate,
        starts=rows.starts,
    )


def name_for(title: str) -> str:
    """Return a name that suits file names. It has no leading underscore, since pandas passes over such files."""
    return re.sub(r"[^\w-]+", "-", title).strip("_-")[:40] or "data"


def holds_records(source: str, reading: ReadOptions | None = None, prefer_records: bool = False) -> bool:
    """Return whether the source is a raw record, or a folder that can only hold raw records.

    A file that could be rows too is records if the user gives its rate, its unit or its leads. So is a stack
    of signals with `prefer_records`, which a model that reads raw records sets, to check their rate and leads.
    """
    path = Path(source).expanduser()
    if reading and reading.file_defaults:
        if not path.exists():
            raise InputError(f"{source}: no such file or folder; --rate and the --file flags go with raw records")
        return True
    if path.is_dir():
        return not (source in RECORD_SETS or has_pair(path))
    return path.is_file() and is_raw_record(path, prefer_records)


def read_source(source: str, reading: ReadOptions) -> tuple[str, RawRows]:
    """Return a title for the data, and its rows."""
    title, rows = _read_rows(source, reading)
    if reading.features and rows.features is None:
        with naming(source):
            raise missing_features(reading.features, held="it has signals only")
    if rows.y is None:
        return title, rows
    label_name = rows.label_column or reading.label or rows.preparation.label or ""
    with naming(source):
        refuse_coded_ages(label_name, rows.y)
    if not rows.task and rows.y.ndim == 1 and rows.y.dtype.kind in "iuf" and is_named(label_name, CODE_NAME):
        rows = replace(rows, task=CLASSIFICATION)
    return title, rows


def _read_rows(source: str, reading: ReadOptions) -> tuple[str, RawRows]:
    if source == synthetic.NAME and not reading.test_file:
        cohort = synthetic.synthetic_cohort()
        return source, RawRows(cohort.x, cohort.labels, cohort.groups)
    path = Path(source).expanduser()
    if path.is_file():
        if reading.test_file:
            return re.sub(r"(?i)[_-]train$", "", path.stem), read_pair(path, reading.test_file, reading)
        rows = read_file(path, reading)
        if other := test_file_beside(path):
            rows = replace(rows, notes=(*rows.notes, f"To test on {other.name}, add --test {other}."))
        return path.stem, rows
    if reading.test_file:
        raise InputError(f"--test goes with a file of training rows, and {source} is not a file")
    if source in RECORD_SETS:
        return source, prepared_rows(source, reading)
    if source.lower().startswith(ARCHIVE_PREFIX):
        title, train, test = archive_pair(source[len(ARCHIVE_PREFIX) :], reading.local_copy)
    elif path.is_dir():
        title, train, test = find_pair(path)
    else:
        names = ", ".join([synthetic.NAME, *RECORD_SETS, f"{ARCHIVE_PREFIX}NAME"])
        raise InputError(f"{source}: no such file or folder, and not one of the names {names}")
    return title, read_pair(train, test, reading)
