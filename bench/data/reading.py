"""What the user says about a file, and what a reader finds in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Mask
from nas1d.bench.data.ecg.config import Preparation, PreprocessingConfig
from nas1d.bench.data.ecg.formats.file_defaults import FileDefaults
from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.splitting.conditions import Condition


@dataclass(frozen=True)
class ReadOptions:
    """Holds what the user says about how to read a file."""

    label: str | None = None
    group: str | None = None
    features: tuple[str, ...] = ()  # the columns to take as side features, or a model's names for them
    ignore: tuple[str, ...] = ()
    sheet: str | None = None
    task: str | None = None
    positive: tuple[str, ...] | None = None
    unit: str | None = None
    by: tuple[str, ...] = ()  # columns that name subgroups
    test_where: Condition | None = None
    test_file: Path | None = None
    local_copy: Path | None = None
    model_length: int | None = None  # given when reading for a model to predict on; labels are then not read
    model_recipe: PreprocessingConfig | None = None  # given when reading for a model that has one
    file_defaults: FileDefaults = field(default_factory=FileDefaults)  # for raw records
    lead_map: LeadMap = field(default_factory=LeadMap)  # when reading for a model


@dataclass(frozen=True)
class RawRows:
    """Holds a file's arrays, which are not yet checked."""

    x: NDArray[Any] | Signals  # NaN marks gaps, and may pad short rows
    y: NDArray[Any] | None  # None when read for a model
    groups: NDArray[Any] | None = None
    records: NDArray[Any] | None = None
    split: NDArray[Any] | None = None
    chosen: Mask | None = None  # the rows that --test-where picks
    split_by_rule: bool = False  # `split` came from --test-where, when the file was prepared
    task: str | None = None  # where the format says so
    channels: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # the names of y's columns, where it has several
    label_column: str | None = None
    known_overlap: tuple[str, ...] = ()  # subjects that a standard split is known to have on both sides
    notes: tuple[str, ...] = ()
    preparation: Preparation = field(default_factory=Preparation)
    subgroups: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    rate: float | None = None  # in Hz, where the file states it
    features: NDArray[Any] | None = None  # rows x k side features, with NaN for a gap
    feature_names: tuple[str, ...] = ()
    starts: NDArray[Any] | None = None  # each row's first sample in its record, where `prepare` saved that


def rows_where(condition: Condition, column: NDArray[Any]) -> Mask:
    """Return which cells of a column meet the condition."""
    cells, inverse = np.unique(column.astype(str), return_inverse=True)
    return np.array([condition.holds(cell) for cell in cells.tolist()], bool)[inverse.ravel()]
