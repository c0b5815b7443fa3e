"""Chooses the task for a data set's labels, and encodes them for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Targets, Texts
from nas1d.bench.data.labels.coded_values import may_be_codes
from nas1d.bench.data.labels.diagnosis_codes import against_the_rest
from nas1d.bench.data.labels.label_lists import is_multilabel, label_texts, refuse_possible_lists
from nas1d.bench.data.labels.targets import (
    CLASSIFICATION,
    FEW_LABELS,
    MULTILABEL,
    REGRESSION,
    checked_column,
    plain_labels,
)
from nas1d.bench.data.readers.names import listed
from nas1d.bench.tasks import task_named
from nas1d.bench.tasks.base import Task
from nas1d.strategies.core.errors import InputError


class EncodedLabels(NamedTuple):
    """Holds a data set's labels in the form that its task trains on."""

    classes: tuple[str, ...]
    targets: Targets
    task: Task


def make_targets(
    y: NDArray[Any],
    rows: int,
    task_name: str | None,
    positive: Sequence[str] = (),
    owners: Texts | None = None,
    classes: Sequence[str] = (),
) -> EncodedLabels:
    """Encode the labels for the named task, or for the one that they suggest.

    `owners` are the rows' subjects or records, where they are known. `classes` name the columns of `y`.
    """
    if positive:
        return _positive_against_the_rest(y, rows, task_named(task_name or CLASSIFICATION), positive, classes)
    task = task_named(task_name or _guess_task(y, rows))
    names, targets = task.encode_columns(y, rows, classes) if classes else task.encode(y, rows)
    if task_name is None and task.name == REGRESSION:
        _refuse_possible_codes(checked_column("y", y, rows), owners)
    return EncodedLabels(names, targets, task)


def _positive_against_the_rest(
    y: NDArray[Any], rows: int, task: Task, positive: Sequence[str], names: Sequence[str]
) -> EncodedLabels:
    """Make two classes: the labels that have one of the `positive` codes, and all the others."""
    if not (task.categorical or task.multi_hot):
        raise InputError(f"--positive makes two classes, and does not go with a {task.name}; leave one of them out")
    cells = label_texts(y, rows, names=names, are_lists=task.multi_hot, positive=positive).astype(str)
    labels, classes = against_the_rest(cells, positive)
    return EncodedLabels(
        classes, (labels == classes[1]).astype(np.int64), task_named(CLASSIFICATION) if task.multi_hot else task
    )


def _refuse_possible_codes(labels: NDArray[Any], owners: Texts | None) -> None:
    """Refuse to guess at numbers that may just as well be diagnosis codes as quantities."""
    distinct, indices = np.unique(labels, return_inverse=True)
    # A subject's beats all repeat one measurement, so they are one case of it.
    cases = len(labels) if owners is None else len(set(zip(owners.tolist(), indices.tolist(), strict=True)))
    if may_be_codes(distinct, cases):
        raise InputError(
            f"the labels ({listed(distinct, 4)}) recur as diagnosis codes do, and may be classes or quantities; "
            "give --task classification or --task regression"
        )


def _guess_task(y: NDArray[Any], rows: int) -> str:
    """Return the name of the task that the labels most likely belong to."""
    if is_multilabel(y, rows):
        return MULTILABEL
    if y.dtype.kind in "SU":
        refuse_possible_lists(plain_labels(y, rows).tolist())
    is_one_hot = y.size > rows
    if is_one_hot or y.dtype.kind not in "iuf":
        return CLASSIFICATION
    distinct = np.unique(checked_column("y", y, rows))
    if distinct.dtype.kind == "f":
        return REGRESSION
    if len(distinct) <= FEW_LABELS:
        return CLASSIFICATION
    numbered = distinct[0] in (0, 1) and int(distinct[-1]) - int(distinct[0]) == len(distinct) - 1
    # A SNOMED CT concept's number ends in 00 or 10, and then a check digit.
    coded = distinct[0] >= 10**5 and np.isin(distinct // 10 % 100, (0, 10)).all() and len(set(distinct % 10)) > 2
    return CLASSIFICATION if numbered or coded else REGRESSION
