"""Checks the columns that have a value for each row: labels, subjects and records."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Targets, Texts
from nas1d.bench.data.labels.coded_values import refuse_unknown_marks
from nas1d.bench.data.labels.diagnosis_codes import refuse_lists
from nas1d.bench.data.readers.names import MISSING_KEY, loose, tidied, visible
from nas1d.strategies.core.errors import InputError

# The names of the tasks that a file, or its labels, can imply.
CLASSIFICATION = "classification"
MULTILABEL = "multilabel"
REGRESSION = "regression"
FEW_LABELS = 20
_MAX_SUBJECT_MERGES_SAID = 20


def checked_column(name: str, values: NDArray[Any], rows: int, may_be_empty: bool = False) -> NDArray[Any]:
    """Return one value for each row: text without stray spaces, or numbers, as integers if all are whole."""
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} must have one value for each of the {rows:,} rows of x; its shape is {values.shape}")
    column = values.reshape(rows)
    if column.dtype.kind in "SU":
        try:
            column = np.strings.strip(np.strings.decode(column, "utf-8") if column.dtype.kind == "S" else column)
        except UnicodeDecodeError as error:
            raise InputError(f"{name} holds bytes that are not UTF-8; save it as text") from error
        missing = np.isin(np.strings.lower(column), MISSING_KEY) | ((column == "None") & (name != "y"))
        if may_be_empty:
            missing &= column != ""
    elif column.dtype.kind in "biuf":
        missing = ~np.isfinite(column)
    else:
        raise InputError(f"{name} must hold text or numbers, not {column.dtype}")
    if missing.any():
        raise InputError(f"{name} is missing in row {missing.argmax()} (counting from 0); fill or drop that row")
    if column.dtype.kind == "f" and (column == np.round(column)).all() and float(np.abs(column).max()) < 2**63:
        return column.astype(np.int64)
    return column


def record_keys(records: NDArray[Any], rows: int) -> Texts:
    """Return each row's record, as text."""
    return checked_column("records", records, rows).astype(str)


def subject_keys(groups: NDArray[Any], rows: int) -> Texts:
    """Return each row's subject. P07 and p07, or 007 and 7, are one, since taking them for two would leak."""
    return one_spelling(checked_column("groups", groups, rows).astype(str), loose)


def plain_labels(y: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return one label for each row, with one spelling for each class."""
    if y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf":
        if not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
            raise InputError(
                f"y has {y.shape[1]} columns and is not one-hot; give one label for each row, "
                "or for --task multilabel a 0 or 1 in each column"
            )
        y = y.argmax(axis=1)
    labels = checked_column("y", y, rows)
    return one_spelling(labels, class_key) if labels.dtype.kind == "U" else labels


def training_labels(y: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return the `plain_labels`, and refuse those that nothing can be learnt from."""
    labels = plain_labels(y, rows)
    refuse_lists(labels)
    if (labels == labels[0]).all():
        merges = "".join(f". {note[:-1]}" for note in label_merges(y))
        raise InputError(f"the labels have one class only ({str(labels[0])!r}); at least two are needed{merges}")
    return labels


def class_key(label: str) -> str:
    """Return what a class's spellings share. Single letters keep their case: the beats f and F differ."""
    label = visible(label)
    return label.casefold() if len(label) > 1 else label


def quantities(labels: NDArray[Any]) -> Targets:
    """Return the labels as float64, and refuse those that cannot be measurements."""
    try:
        values = labels.astype(np.float64)
    except ValueError as error:
        raise InputError(f"a regression needs numbers as labels ({error}); give another --label or --task") from error
    within = np.abs(values) < 1e30
    if not within.all():
        raise InputError(f"the label of row {within.argmin()} (counting from 0) is too large; rescale the labels")
    refuse_unknown_marks(values)
    return values


def one_spelling(column: Texts, key: Callable[[str], str]) -> Texts:
    """Give values with the same key their commonest spelling."""
    distinct, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    keys, spellings = list(map(key, distinct.tolist())), defaultdict[str, list[str]](list)
    for index in np.argsort(counts, kind="stable"):
        spellings[keys[index]].append(str(distinct[index]))
    commonest = {shared: tidied(variants[-1], variants) for shared, variants in spellings.items()}
    return np.array([commonest[shared] for shared in keys])[inverse]


def label_merges(y: NDArray[Any], read_as: NDArray[Any] | None = None) -> list[str]:
    """Return a note for each class that has several spellings. `read_as` is what a reader made of the labels."""
    if y.dtype.kind not in "SU":
        return []
    labels = checked_column("y", y, len(y), may_be_empty=True)
    merged = _merged(labels, one_spelling(labels, class_key) if read_as is None else read_as)
    return [f"The labels {spellings} are one class; if they are not, rename one." for spellings in merged]


def subject_merges(groups: NDArray[Any] | None) -> list[str]:
    """Return a note for each subject whose key has several spellings."""
    if groups is None or groups.dtype.kind not in "SU":
        return []
    merged = _merged(checked_column("groups", groups, len(groups)), subject_keys(groups, len(groups)))
    notes = [f"The keys {spellings} are one subject; if they are not, rename one." for spellings in merged]
    more = len(notes) - _MAX_SUBJECT_MERGES_SAID
    if more > 0:
        notes[-more:] = [f"So are {more:,} more sets of keys that differ only in case, spaces or leading zeros."]
    return notes


def _merged(before: Texts, after: NDArray[Any]) -> list[str]:
    """List the spellings that became one value, with their counts of rows."""
    distinct, firsts, counts = np.unique(before, return_index=True, return_counts=True)
    spellings = defaultdict[Any, list[str]](list)
    for spelling, value, count in zip(distinct.tolist(), after[firsts].tolist(), counts, strict=True):
        spellings[value].append(f"{spelling!r} ({count:,})")
    return [" and ".join(variants) for variants in spellings.values() if len(variants) > 1]
