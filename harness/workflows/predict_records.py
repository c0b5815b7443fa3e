"""Predicts on a folder of raw records, which are cut into rows as the model's training records were."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.new_records import NewRecord, cut_new_record
from nas1d.bench.data.progress import with_progress
from nas1d.bench.data.reading import ReadOptions
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.units import Units
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.model_inputs import preprocessing_for_records
from nas1d.bench.inference.screening import refuse_unconverted
from nas1d.harness.processes.workers import on_every_core
from nas1d.harness.workflows.model_records import FeatureTable, find_records, refuse_absent_features
from nas1d.harness.workflows.prediction_table import log_smaller_unit, prediction_table
from nas1d.strategies.core.errors import InputError, naming
from nas1d.tui.common.text import log

_VALUES_AT_ONCE = 2**23
_DETAILS_SHOWN = 10
_MAX_SECONDS_BETWEEN_BEATS = 2.0


def predict_records(model: Model, source: str, reading: ReadOptions, table: FeatureTable | None) -> pl.DataFrame:
    """Return the predictions in the order of the records. A record that gave no rows has a line with the reason."""
    with naming(source):
        config = preprocessing_for_records(model)
        if reading.unit == "subject":
            raise InputError(
                "--unit subject needs each record's subject; prepare the records with --labels and --group"
            )
    config = reading.lead_map.for_records(config)
    entries = find_records(Path(source).expanduser(), config, reading, table)
    by_row = reading.unit == "row" or (not reading.unit and config.has_row_labels)
    if model.unit == "subject" and not reading.unit:
        log_smaller_unit(model, "row" if by_row else "record")
    records = with_progress(on_every_core(partial(cut_new_record, config), entries), len(entries), "Scoring", "records")
    frames, doubts = [], [np.array([], str)]
    unusable: list[NewRecord] = []
    features = []
    for batch in _batches(records, unusable):
        frame, batch_doubts = _predict_batch(model, batch, config, by_row)
        features += [record.features[:1].copy() for record in batch if record.features is not None]
        frames.append(frame)
        doubts.append(batch_doubts)
    with naming(source):
        refuse_unconverted(np.concatenate(doubts))
    refuse_absent_features(config, features)
    details = [f"{record.key}: {record.detail}" for record in unusable if record.detail]
    for detail in details[:_DETAILS_SHOWN]:
        log(detail)
    if any(record.reason.startswith(f"no {config.lead_word} ") for record in unusable):
        log(f"If a {config.lead_word} has another name in the records, pair the two with --lead-map MODEL'S=RECORD'S.")
    unscored = [(record.key, None, record.reason) for record in unusable]
    frames.append(
        pl.DataFrame(unscored, {"record": pl.String, "prediction": pl.Null, "reason": pl.String}, orient="row")
    )
    record_order = pl.col("record").cast(pl.Enum([entry.key for entry in entries]))
    return pl.concat(frames, how="diagonal_relaxed").sort(record_order, maintain_order=True)


def _predict_batch(
    model: Model, batch: list[NewRecord], config: PreprocessingConfig, by_row: bool
) -> tuple[pl.DataFrame, Texts]:
    """Return the predictions for some records, and the doubts that screening has about them."""
    rate, features = config.rate, [record.features for record in batch if record.features is not None]
    signals = Signals.join([record.x for record in batch])
    x = model.conform_rows(signals, (), np.concatenate(features) if features else None, config.feature_names)
    owners = np.repeat([record.key for record in batch], [len(record.x) for record in batch])
    starts = np.concatenate([record.starts for record in batch]) / rate
    units = Units.of(np.arange(len(x)) if by_row else owners)
    keys: dict[str, Any] = {"record": owners[units.firsts]}
    if by_row:
        keys["start_s"] = starts
    else:
        keys["rows"] = units.sizes
    screening = model.screen(x, units)
    name_rows = partial(_name_seconds, starts, model.length / rate)
    return prediction_table(model, keys, x, screening, name_rows), screening.doubts


def _batches(records: Iterable[NewRecord], unusable: list[NewRecord]) -> Iterator[list[NewRecord]]:
    """Yield the records that have rows in batches that fit in memory, and add the others to `unusable`."""
    batch: list[NewRecord] = []
    values = 0
    for record in records:
        if record.reason:
            unusable.append(record)
            continue
        batch.append(record)
        values += record.x.size
        if values >= _VALUES_AT_ONCE:
            yield batch
            batch, values = [], 0
    if batch:
        yield batch


def _name_seconds(starts: NDArray[np.float64], row_seconds: float, rows: Indices) -> str:
    """Name the time that these rows cover, without the stretches between them that were not scored."""
    runs = np.split(starts[rows], np.flatnonzero(np.diff(starts[rows]) > row_seconds + _MAX_SECONDS_BETWEEN_BEATS) + 1)
    return ", ".join(f"{run[0]:.1f}-{run[-1] + row_seconds:.1f} s" for run in runs)
