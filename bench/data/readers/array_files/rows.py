"""Reads labelled rows from a MATLAB or HDF5 file, by the rules of an `.npz` file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.array_files.array_file import ArrayFile, forget_array_file, open_array_file
from nas1d.bench.data.readers.array_files.variable import Variable
from nas1d.bench.data.readers.npz import named_array_rows
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.strategies.core.errors import InputError


def read_array_file(path: Path, reading: ReadOptions) -> RawRows:
    """Return the rows of a MATLAB or HDF5 file. Its signals and labels may have any of their usual names."""
    file = open_array_file(path)
    forget_array_file()
    file = replace(
        file, variables={name: array for name, array in file.variables.items() if name not in reading.ignore}
    )
    label = reading.label or _label_array(file)
    if not label and not reading.model_length:
        raise InputError(
            f"it has no labels; {file.listing}. Name their array with --label or, if they are in a table, run prepare "
            "on it with --labels TABLE. A WFDB record's signal needs its .hea file beside it"
        )
    signal, *others = file.signals
    if others and not file.named("lengths"):
        raise InputError(f"it is one raw record, with an array for each channel; run prepare on it; {file.listing}")
    variables = {"x" if name == signal else name: array for name, array in file.variables.items()}
    order = _axis_order(file, label)

    def read(title: str, is_signals: bool = False) -> NDArray[Any]:
        values = variables[title].read()
        return np.ascontiguousarray(values.transpose(order)) if is_signals else _whole_numbers(variables[title], values)

    titles = [name for name in variables if name != file.lead_array]
    rows = named_array_rows(titles, read, replace(reading, label=label))
    sides = [file.shape[axis] for axis in order]
    meaning = " x ".join(["rows", "length", "channels"][: len(sides)])
    notes = (f"Signals: array {signal!r}, as {' x '.join(map(str, sides))} ({meaning}).", *rows.notes)
    channels = tuple(file.leads) if sides[2:] == [len(file.leads)] else rows.channels
    return replace(rows, notes=rows.notes if file.named("lengths") else notes, channels=channels)


def holds_records(path: Path, prefer_records: bool) -> bool:
    """Return whether a file holds one record, and no rows. A bad file is left to the reader of rows to explain.

    With `prefer_records`, a stack of signals is records too, unless it is named x as rows are.
    """
    with suppress(InputError):
        file = open_array_file(path)
        may_be_rows = file.named("lengths") or (len(file.shape) > 1 and file.named("x"))
        return (prefer_records or file.row_axis() is None) and not may_be_rows
    return False


def _label_array(file: ArrayFile) -> str | None:
    found = [name for name in file.named(names.LABEL) if name != file.lead_array]
    # Beside other labels, `classes` names their columns.
    found = file.named("y") or [name for name in found if name != "classes"] or found
    if len(found) > 1:
        raise InputError(f"the arrays {names.listed(map(repr, found))} could each be the labels; name one with --label")
    return found[0] if found else None


def _axis_order(file: ArrayFile, label: str | None) -> list[int]:
    """Return the signals' axes of rows, of time and of channels. Of the last two, time is the longer."""
    axes = list(range(len(file.shape)))
    if file.named("lengths") and len(axes) < 3:
        return axes
    rows = file.row_axis(label) or 0
    return [rows, *sorted((axis for axis in axes if axis != rows), key=lambda axis: -file.shape[axis])]


def _whole_numbers(variable: Variable, values: NDArray[Any]) -> NDArray[Any]:
    """Return whole numbers as integers. MATLAB stores a subject's key of 7 as 7.0."""
    if variable.is_text or values.dtype.kind != "f" or not (np.abs(values) < 2**53).all() or (values % 1).any():
        return values
    return values.astype(np.int64)
