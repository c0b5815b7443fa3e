"""The `predict` command."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.data.arrays import Indices
from nas1d.bench.data.labels.targets import subject_merges
from nas1d.bench.data.loading import holds_records, read_source
from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.reading import ReadOptions
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.model_inputs import ModelInputs, validate_inputs, with_model_leads
from nas1d.harness.workflows.model_records import FeatureTable
from nas1d.harness.workflows.prediction_file import check_destination, save_table
from nas1d.harness.workflows.prediction_table import log_smaller_unit, prediction_table
from nas1d.strategies.core.errors import InputError, naming
from nas1d.tui.common.text import counted, csv_text, log


def predict(
    folder: Path, source: str, reading: ReadOptions, out: Path | None, table: FeatureTable | None = None
) -> None:
    """Predict on a file of rows or on raw records, and save the table, or print it if there is no `out`."""
    model = Model(folder)
    if out:
        check_destination(out)
    if model.metadata.synthetic:
        log("This model was trained on SYNTHETIC data.")
    if holds_records(source, reading, prefer_records=model.recipe is not None):
        # The readers of raw records are slow to import.
        from nas1d.harness.workflows.predict_records import predict_records

        frame = predict_records(model, source, reading, table)
    elif table:
        raise InputError(f"{source} is rows already, with their own features; --labels goes with raw records")
    else:
        frame = _predict_rows(model, source, reading)
    if "parts" in frame.columns and not frame["parts"].count():
        frame = frame.drop("parts")
    if "reason" in frame.columns:
        _log_unscored(frame)
        if not frame["prediction"].count():
            raise InputError(f"{source}: no {frame.columns[0]} could be scored, so nothing was saved")
    if out is None:
        sys.stdout.buffer.write(csv_text(frame).encode())
        return
    save_table(frame, out)
    log(f"Saved {counted(frame['prediction'].count(), 'prediction')} in {out}")


def _log_unscored(frame: pl.DataFrame) -> None:
    """Name the units that have no prediction, for each kind of reason."""
    kind = pl.col("reason").str.extract("^([^:]*)")
    for (reason,), unscored in frame.drop_nulls("reason").group_by(kind, maintain_order=True):
        log(f"Not scored ({reason}): {listed(unscored[:, 0])}")


def _predict_rows(model: Model, source: str, reading: ReadOptions) -> pl.DataFrame:
    for_model = replace(model.read_options(reading), model_length=model.length, unit=reading.unit or model.unit)
    _, rows = read_source(source, for_model)
    with naming(source):
        inputs = validate_inputs(model, with_model_leads(model, rows, reading.lead_map), reading.unit)
    for warning in model.feature_warnings(inputs.x.features):
        log(warning)
    if inputs.unit == "subject":
        for note in subject_merges(rows.groups):
            log(note)
    if inputs.unit != model.unit and not reading.unit:
        log_smaller_unit(model, inputs.unit)
    frame = prediction_table(model, _key_columns(inputs), inputs.x, inputs.screening, _name_row_numbers)
    return frame if frame["reason"].count() else frame.drop("reason")


def _key_columns(inputs: ModelInputs) -> dict[str, Any]:
    """Return the columns that say which unit each line is about."""
    firsts = inputs.units.firsts
    keys: dict[str, Any] = {"row": firsts}
    if inputs.unit == "subject":
        assert inputs.groups is not None
        keys = {"subject": inputs.groups[firsts], "row": firsts}
    elif inputs.records is not None:
        keys["record"] = inputs.records[firsts]
    if len(firsts) < len(inputs.x):
        del keys["row"]
        keys["rows"] = inputs.units.sizes
    return keys


def _name_row_numbers(rows: Indices) -> str:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return "rows " + ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
