"""Labelled signals, checked and in one shape whatever file they came from."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.strategies.errors import InputError
from nas1d.strategies.spaces.blueprint import Shape

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Texts = NDArray[np.str_]

PARTS = ("train", "validation", "test")
MOST_CLASSES = 1_000
_PART_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


@dataclass(frozen=True)
class Dataset:
    name: str
    x: Floats  # rows x length x channels
    y: Indices  # into `classes`
    classes: tuple[str, ...]
    groups: Texts | None = None
    records: Texts | None = None
    given_split: Texts | None = None
    synthetic: bool = False
    unused: tuple[str, ...] = ()  # what else the file held

    @property
    def shape(self) -> Shape:
        return Shape(self.x.shape[1], self.x.shape[2], len(self.classes))

    @property
    def labels(self) -> Texts:
        return np.array(self.classes)[self.y]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.x.shape).encode())
        digest.update(self.x.data)
        for column in (self.labels, self.groups, self.records, self.given_split):
            digest.update(repr(None if column is None else column.tolist()).encode())
        return digest.hexdigest()


def make_dataset(
    name: str,
    x: NDArray[Any],
    y: NDArray[Any],
    groups: NDArray[Any] | None = None,
    records: NDArray[Any] | None = None,
    split: NDArray[Any] | None = None,
    synthetic: bool = False,
) -> Dataset:
    signals = _signals(x)
    rows = len(signals)
    classes, indices = _classes(y, rows)
    return Dataset(
        name,
        signals,
        indices,
        classes,
        None if groups is None else _column("groups", groups, rows).astype(str),
        None if records is None else _column("records", records, rows).astype(str),
        None if split is None else _parts(split, rows),
        synthetic,
    )


def _signals(x: NDArray[Any]) -> Floats:
    if x.dtype.kind not in "biuf":
        raise InputError(f"x must hold real numbers, not {x.dtype}")
    if x.ndim not in (2, 3) or x.size == 0:
        raise InputError(f"x must be rows x length, or rows x length x channels; its shape is {x.shape}")
    with np.errstate(over="ignore"):
        signals = np.ascontiguousarray(np.atleast_3d(x), np.float32)
    if not (finite := np.isfinite(signals).all(axis=(1, 2))).all():
        raise InputError(
            f"x has NaN or infinite values in {np.sum(~finite):,} of its rows, first in row {finite.argmin()} "
            "(counting from 0); drop or fill those rows"
        )
    return signals


def _column(name: str, values: NDArray[Any], rows: int) -> NDArray[Any]:
    """One value a row: text without stray spaces, or numbers, as integers where all are whole."""
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} must have one value for each of the {rows:,} rows of x; its shape is {values.shape}")
    column = values.reshape(rows)
    if column.dtype.kind in "SU":
        try:
            column = np.strings.strip(np.strings.decode(column, "utf-8") if column.dtype.kind == "S" else column)
        except UnicodeDecodeError as error:
            raise InputError(f"{name} holds bytes that are not UTF-8; save it as text") from error
        # "nan" and its kin are what `astype(str)` makes of an empty cell. "None" can be a class.
        missing = np.isin(column, ["", "nan", "NaN", "<NA>"]) | ((column == "None") & (name != "y"))
    elif column.dtype.kind in "biuf":
        missing = ~np.isfinite(column)
    else:
        raise InputError(f"{name} must hold text or numbers, not {column.dtype}")
    if missing.any():
        raise InputError(f"{name} is missing in row {missing.argmax()} (counting from 0); fill or drop that row")
    if column.dtype.kind == "f" and (column == np.round(column)).all() and float(np.abs(column).max()) < 2**63:
        return column.astype(np.int64)
    return column


def _classes(y: NDArray[Any], rows: int) -> tuple[tuple[str, ...], Indices]:
    if y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf":
        if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise InputError(f"y has {y.shape[1]} columns and is not one-hot; give one label for each row")
        y = y.argmax(axis=1)
    labels = _column("y", y, rows)
    if labels.dtype.kind == "f":
        raise InputError("y has fractional values, and only classification is supported; give class labels")
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"y has one class only ({str(classes[0])!r}); at least two are needed")
    if len(classes) > min(MOST_CLASSES, max(2, rows // 2)):
        raise InputError(
            f"y has {len(classes):,} different labels in {rows:,} rows; "
            f"the limit is {MOST_CLASSES:,} classes, with two rows each on average"
        )
    return tuple(map(str, classes)), indices.astype(np.int64)


def _parts(split: NDArray[Any], rows: int) -> Texts:
    given = _column("split", split, rows).astype(str).tolist()
    parts = np.array([_PART_SPELLINGS.get(part.lower(), part.lower()) for part in given])
    if not (known := np.isin(parts, PARTS)).all():
        row = known.argmin()
        raise InputError(f"split is {given[row]!r} in row {row}; it must be train, validation or test")
    if not {"train", "test"} <= set(parts):
        raise InputError("split must have both train and test rows; leave it out to have the data split for you")
    return parts
