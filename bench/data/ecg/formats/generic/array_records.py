"""Reads records from MATLAB and HDF5 files, which hold one record or a stack of several."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.ecg.formats.generic.channels import UNIT_NAME, name_and_unit
from nas1d.bench.data.ecg.formats.generic.sample_times import Timing, is_time, timing_of
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.readers.array_files.array_file import KEY_NAME, ArrayFile, open_array_file
from nas1d.bench.data.readers.names import SUBJECT, is_named, plain
from nas1d.bench.data.readers.rates import RATE_NAME, rate_of_values
from nas1d.strategies.core.errors import InputError

_MAX_RECORDS = 10**6
_MAX_LEADS = 300


def stacked_names(path: Path) -> list[str] | None:
    """Return the name of each record that a file stacks, or None if it is one record."""
    file = open_array_file(path)
    axis = file.row_axis()
    if axis is None:
        return None
    count = file.shape[axis]
    if count > _MAX_RECORDS:
        raise InputError(f"it stacks {count:,} records, and the limit is {_MAX_RECORDS:,}; split it into smaller files")
    for name in file.named(KEY_NAME):
        array = file.variables[name]
        if array.is_vector and array.size == count:
            keys = [plain(str(key)) for key in array.read().ravel().tolist()]
            # A record is named by the last part of a path, so keys that differ only in their folders are joined up.
            parts = [re.split(r"[/\\]", key) for key in keys]
            for names in ([key[-1] for key in parts], ["_".join(key) for key in parts]):
                if len(set(names)) == count:
                    return names
    return [f"{path.stem}_{number}" for number in range(1, count + 1)]


def read_array_record(path: Path, position: int | None = None) -> tuple[list[Lead], dict[str, Any]]:
    """Return a record's leads as the file describes them, and its fields. `position` is its place in a stack."""
    file = open_array_file(path)
    axis = file.row_axis()
    if (axis is None) != (position is None):
        raise ValueError("the file has changed since its records were listed; run the command again")
    channels = _channels(file, () if axis is None or position is None else (*[slice(None)] * axis, position))
    fields = _fields(file, None if axis is None else file.shape[axis], position or 0)
    timing = _timing(file, fields, length=len(channels[0]))
    titles = file.leads or (file.signals if len(file.signals) > 1 else [""] * len(channels))
    units = _units(file, len(channels))
    if len(titles) != len(channels):
        raise ValueError(f"{file.lead_array!r} names {len(titles)} leads, and it has {len(channels)}; correct it")
    leads = []
    for title, unit, samples in zip(titles, units, channels, strict=True):
        name, own_unit = name_and_unit(title)
        leads.append(Lead(name, samples, timing.rate, own_unit or unit, timing.resumptions))
    return leads, fields


def _channels(file: ArrayFile, index: tuple[int | slice, ...]) -> list[NDArray[np.float32]]:
    """Return a record's channels. Time runs along the longer of an array's axes."""
    channels = []
    for name in file.signals:
        values = np.atleast_2d(file.variables[name].read(index).squeeze())
        channels += list(np.ascontiguousarray(values.T if len(values) > values.shape[1] else values, np.float32))
        if len(channels) > _MAX_LEADS:
            raise ValueError(f"it has over {_MAX_LEADS} leads; save several records as records x length x leads")
    return channels


def _fields(file: ArrayFile, count: int | None, position: int) -> dict[str, Any]:
    """Return the file's single values and, in a stack of `count` records, this record's value of each vector."""
    fields = {}
    for name, array in file.variables.items():
        if array.size == 1:
            value = array.read().item()
        elif array.is_vector and array.size == count and name != file.lead_array:
            value = array.read(tuple(position if side > 1 else 0 for side in array.shape)).item()
        else:
            continue
        fields["subject" if is_named(name, SUBJECT) else name] = plain(str(value))
    return fields


def _timing(file: ArrayFile, fields: dict[str, Any], length: int) -> Timing:
    # Several data sets may each have the attribute, and it is the signals' own that counts.
    numbers = {name: value for name, value in fields.items() if is_named(_own_name(file, name), RATE_NAME)}
    rates = (rate_of_values(name, _as_number(value)) for name, value in numbers.items())
    stated = next(filter(None, rates), None)
    for name, array in file.variables.items():
        if is_time(name) and not array.is_text and array.is_vector and array.size == length:
            return timing_of(array.read().ravel().astype(np.float64), name, stated)
    return Timing(stated or 0.0)


def _as_number(text: str) -> NDArray[np.float64]:
    try:
        return np.array([float(text.lower().removesuffix("hz"))])
    except ValueError:
        return np.array([])


def _units(file: ArrayFile, count: int) -> list[str]:
    """Return each channel's unit, which is empty where the file states none."""
    stated: dict[str, list[str]] = {
        name: array.read().ravel().tolist()
        for name, array in file.variables.items()
        if array.is_text and is_named(name.rpartition("/")[2], UNIT_NAME)
    }
    units = []
    for position in range(count):
        owner = file.signals[position if len(file.signals) > 1 else 0]
        texts = next((texts for name, texts in stated.items() if name.split("/")[-2:-1] in ([], [owner])), [])
        units.append(texts[position] if len(texts) == count else texts[0] if len(texts) == 1 else "")
    return units


def _own_name(file: ArrayFile, name: str) -> str:
    """Return an attribute's name without that of the signals, if it is theirs."""
    owner, _, attribute = name.rpartition("/")
    return attribute if owner.rpartition("/")[2] in file.signals else name
