"""Builds the table that `predict` gives: a line for each row, record or subject."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.screening import Screening
from nas1d.harness.processes.quiet import quiet_libraries
from nas1d.tui.common.text import log

# Names some rows of a record for the `parts` column, by their numbers or by the time that they cover.
RowNamer = Callable[[Indices], str]


def prediction_table(
    model: Model, keys: dict[str, Any], x: Inputs, screening: Screening, name_rows: RowNamer
) -> pl.DataFrame:
    """Return each unit's keys with its prediction, or with the reason that it has none."""
    with quiet_libraries():
        row_outputs = model.outputs(x)
    outputs = model.pool(row_outputs, screening)
    columns = {
        "prediction": model.decide(outputs),
        **model.task.probability_columns(outputs, model.classes),
        "parts": pl.Series(_parts(model, row_outputs, screening, name_rows), dtype=pl.String),
    }
    frame = pl.DataFrame({**keys, **columns, "reason": screening.reasons})
    frame = frame.with_columns(pl.col("reason").replace("", None))
    return frame.with_columns(pl.when(pl.col("reason").is_null()).then(name).alias(name) for name in columns)


def log_smaller_unit(model: Model, unit: str) -> None:
    """Tell the user that the data cannot be scored in the model's own unit."""
    log(f"The model was made to score {model.unit}s, and nothing names them here, so each {unit} is scored.")


def _parts(model: Model, row_outputs: Floats, screening: Screening, name_rows: RowNamer) -> list[str | None]:
    """For each unit far longer than the training records, say which parts of it showed which class."""
    texts: list[str | None] = [None] * len(screening.reasons)
    if model.pooling:
        for unit in np.flatnonzero(model.pooling.are_far_longer(screening.units)):
            rows = screening.counted[screening.units.rows_of_each[unit]]
            texts[unit] = "; ".join(
                f"{name_rows(rows[first : last + 1])}: {model.classes[shown]}"
                for first, last, shown in model.pooling.parts(row_outputs[rows], model.thresholds)
            )
    return texts
