"""`predict` and `export`: what is done with a saved model."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nas1d.bench.data.loading import read_source
from nas1d.bench.data.reading import Reading
from nas1d.bench.data.targets import checked_column
from nas1d.bench.results.files import written_whole
from nas1d.bench.training.export import SUFFIXES, MismatchError, export
from nas1d.bench.training.saved import Model
from nas1d.harness.errors import HaltError
from nas1d.strategies.errors import InputError, naming
from nas1d.tui.text import as_cell, counted, say

_KEYS = ("row", "record", "prediction")


def predict(folder: Path, source: str, reading: Reading, out: Path | None) -> None:
    model = Model(folder)
    if out:
        _check_out(out)
    _, rows = read_source(source, replace(reading, model_length=model.length))
    with naming(source):
        x = model.checked(rows.x, rows.channels)
        keys = {} if rows.records is None else {"record": checked_column("records", rows.records, len(x)).astype(str)}
    if model.description["synthetic"]:
        say("This model was trained on SYNTHETIC data.")
    with _quiet_libraries():
        outputs = model.outputs(x)
    columns = {"row": np.arange(len(x)), **keys, "prediction": model.answers(outputs)}
    frame = pl.DataFrame(columns | {f"probability_{name}": outputs[:, at] for at, name in enumerate(model.classes)})
    content = io.BytesIO()
    if out and out.suffix.lower() == ".parquet":
        frame.write_parquet(content)
    else:
        frame.with_columns(pl.col(pl.String).map_elements(as_cell, pl.String)).write_csv(content)
    if out is None:
        sys.stdout.buffer.write(content.getvalue())
        return
    with written_whole(out) as file:
        file.write(content.getvalue())
    say(f"Saved {counted(len(x), 'prediction')} in {out}")


def export_model(folder: Path, form: str, out: Path | None) -> str:
    model = Model(folder)
    out = out or model.folder / f"model{SUFFIXES[form]}"
    if out.suffix.lower() != SUFFIXES[form]:
        raise InputError(f"--out {out}: the name must end in {SUFFIXES[form]}")
    out.parent.mkdir(parents=True, exist_ok=True)
    # Both converters start from TensorFlow's graph, and a GPU would put its own operations there.
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="-1")
    try:
        with _quiet_libraries():
            gap = export(model, form, out)
    except MismatchError as error:
        raise HaltError(str(error)) from error
    return f"Saved {out}. In its own runtime, its outputs are within {max(gap, 1e-9):.0e} of Keras's."


def _check_out(out: Path) -> None:
    with naming(f"--out {out}"):
        if out.suffix.lower() not in (".csv", ".parquet"):
            raise InputError("the name must end in .csv or .parquet")
        if out.exists() and out.stat().st_size:
            try:
                names = (
                    (pl.scan_csv if out.suffix.lower() == ".csv" else pl.scan_parquet)(out.absolute(), glob=False)
                    .collect_schema()
                    .names()
                )
            except pl.exceptions.PolarsError:
                names = []
            if "prediction" not in names or not all(name in _KEYS or name.startswith("probability_") for name in names):
                raise InputError("it exists, and holds something other than predictions; give another name")
        out.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """The training libraries write their notes straight to this process's output."""
    saved = {number: os.dup(number) for number in (1, 2)}
    with Path(os.devnull).open("w") as nowhere:
        try:
            for number in saved:
                os.dup2(nowhere.fileno(), number)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, copy in saved.items():
                os.dup2(copy, number)
                os.close(copy)
