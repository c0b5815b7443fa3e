"""Reads rows that have several labels each: from cells that list them, or from a column of 0 or 1 for each label."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Texts, require_within_limit
from nas1d.bench.data.labels.diagnosis_codes import codes_in, is_bracketed, is_plain_list, listing_cell
from nas1d.bench.data.labels.targets import checked_column, class_key, one_spelling, plain_labels
from nas1d.bench.data.readers.names import listed, loose, plain
from nas1d.strategies.core.errors import InputError

MultiHot = NDArray[np.uint8]  # rows x labels, each 0 or 1

SEPARATOR = ";"  # between a row's labels, in all that we write
MAX_LABELS = 1_000
# A column is split at the first of these that it has. Other signs may then be parts of names, as in LAO/LAE.
_SIGNS = (r"[;|\n]", ",")
_DOUBTFUL_SIGNS = ("[+&]", "/")  # these separate only if a part recurs in another cell


def has_label_columns(y: NDArray[Any]) -> bool:
    """Return whether `y` has a column for each label, as one-hot and multi-hot arrays do."""
    return y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf"


def is_multilabel(y: NDArray[Any], rows: int) -> bool:
    """Return whether some row plainly has several labels, or none."""
    if has_label_columns(y):
        return bool(np.isin(y, (0, 1)).all() and (y.sum(axis=1) != 1).any())
    return y.dtype.kind in "SU" and is_plain_list(set(_cells(y, rows).tolist()))


def lists_labels(cells: Collection[str]) -> bool:
    """Return whether these cells list several labels, and refuse those that may as well be names of classes."""
    if is_plain_list(set(cells)):
        return True
    refuse_possible_lists(cells)
    return False


def refuse_possible_lists(cells: Collection[str]) -> None:
    """Refuse to guess at cells that may be lists of labels, or names of classes with a comma or a slash."""
    if cell := listing_cell(dict.fromkeys(cells)):
        raise InputError(
            f"the label {cell[:80]!r} may be one class or a list of several; "
            "give --task classification or --task multilabel, or name one to detect with --positive CODE"
        )


def label_texts(
    y: NDArray[Any], rows: int, *, names: Sequence[str], are_lists: bool, positive: Sequence[str]
) -> NDArray[Any]:
    """Return one label, or one list of labels, for each row. `names` are those of y's columns, if it has any.

    Of a multi-hot array only the `positive` columns are listed, so that no part of another's name is taken for one.
    """
    are_lists = are_lists or is_multilabel(y, rows)
    if names or (are_lists and has_label_columns(y)):
        names, multi_hot = read_multi_hot(y, rows, names)
        is_wanted = np.isin(list(map(loose, names)), list(map(loose, positive)))
        return joined_labels(multi_hot * is_wanted if are_lists and is_wanted.any() else multi_hot, names)
    return one_spelling(_cells(y, rows), class_key) if are_lists else plain_labels(y, rows)


def split_cells(cells: Sequence[str], known: Collection[str] = ()) -> list[list[str]]:
    """Return the labels that each cell lists. A `known` label is never split."""
    whole = set(map(class_key, known))
    parts = {cell: [cell] if class_key(cell) in whole else codes_in(cell) for cell in set(cells)}
    unsplit = [cell for cell in parts if not is_bracketed(cell) and class_key(cell) not in whole]
    sign = _separating_sign(unsplit)
    parts |= {cell: _split(cell, sign or _SIGNS[0]) for cell in unsplit}
    distinct = set[str]().union(*parts.values())
    labels = whole | set(map(class_key, distinct))

    def split_again(part: str) -> list[str]:
        """Split at any other sign, if that gives only long numbers or labels that occur elsewhere."""
        for pieces in (codes_in(part), [part] if sign else part.split()):
            are_labels = all(_is_long_number(piece) or class_key(piece) in labels for piece in pieces)
            if len(pieces) > 1 and are_labels and class_key(part) not in whole:
                return pieces
        return [part]

    labels_of = {part: list(map(plain, split_again(part))) for part in distinct}
    return [[label for part in parts[cell] for label in labels_of[part]] for cell in cells]


def _separating_sign(cells: Sequence[str]) -> str | None:
    """Return the pattern at which these distinct cells are split, or None if they have no sign that separates."""
    for sign in _SIGNS:
        if any(re.search(sign, cell) for cell in cells):
            return sign
    for sign in _DOUBTFUL_SIGNS:
        lists = [_split(cell, sign) for cell in cells]
        uses = Counter(part for parts in lists for part in set(parts))
        if any(uses[part] > 1 for parts in lists if len(parts) > 1 for part in parts):
            return sign
    return None


def _split(cell: str, sign: str) -> list[str]:
    return [part.strip() for part in re.split(sign, cell) if part.strip()]


def read_multi_hot(
    y: NDArray[Any], rows: int, names: Sequence[str] = (), known: Collection[str] = ()
) -> tuple[tuple[str, ...], MultiHot]:
    """Return the labels' names, and which of them each row has. `names` are those of y's columns, if it has any."""
    if y.ndim == 2 and y.dtype.kind in "biuf" and len(y) == rows:
        if not (is_bit := np.isin(y, (0, 1))).all():
            row, column = np.argwhere(~is_bit)[0]
            raise InputError(
                f"y is {y[row, column]:g} in row {row}, column {column} (counting from 0); "
                "with a column for each label, every value must be 0 or 1"
            )
        names, multi_hot = column_names(y, names), y.astype(np.uint8)
    else:
        names, multi_hot = _from_cells(_cells(y, rows), known)
    if unfit := [name for name in names if SEPARATOR in name]:
        raise InputError(f"the label {unfit[0]!r} has a {SEPARATOR!r}, which separates labels; rename it")
    return tuple(names), multi_hot


def names_in(classes: NDArray[Any]) -> tuple[str, ...]:
    """Return the names in a file's array `classes`."""
    if classes.dtype.kind == "S":
        classes = np.strings.decode(classes, "utf-8", "replace")
    return tuple(classes.ravel().astype(str).tolist())


def column_names(y: NDArray[Any], names: Sequence[str]) -> tuple[str, ...]:
    """Check the names of y's columns. Without any, the columns are numbered from 0."""
    _require_few_labels(y.shape[1])
    names = [plain(name) for name in names] or [str(column) for column in range(y.shape[1])]
    if len(names) != y.shape[1] or not all(names):
        raise InputError(
            f"classes must name each of the {y.shape[1]:,} columns of y; it has {listed(map(repr, names))}"
        )
    uses = Counter(map(class_key, names))
    if repeated := [name for name in names if uses[class_key(name)] > 1]:
        raise InputError(f"classes has the name {repeated[0]!r} twice; each column of y needs its own")
    return tuple(names)


def joined_labels(multi_hot: NDArray[Any], names: Sequence[str] | Texts) -> Texts:
    """Return each row's labels as one text, which is empty for a row that has none."""
    lists: list[list[str]] = [[] for _ in multi_hot]
    texts = list(map(str, names))
    for row, column in np.argwhere(multi_hot).tolist():
        lists[row].append(texts[column])
    return np.array([SEPARATOR.join(labels) for labels in lists], str)


def _cells(y: NDArray[Any], rows: int) -> Texts:
    return checked_column("y", y, rows, may_be_empty=True).astype(str)


def _from_cells(cells: Texts, known: Collection[str]) -> tuple[list[str], MultiHot]:
    lists = split_cells(cells.tolist(), known)
    labels = np.array([label for row_labels in lists for label in row_labels], str)
    names, columns = np.unique(one_spelling(labels, class_key) if len(labels) else labels, return_inverse=True)
    _require_few_labels(len(names))
    require_within_limit((len(cells), len(names)), "use fewer labels")
    multi_hot = np.zeros((len(cells), len(names)), np.uint8)
    multi_hot[np.repeat(np.arange(len(cells)), list(map(len, lists))), columns] = 1
    return names.tolist(), multi_hot


def _require_few_labels(count: int) -> None:
    if count > MAX_LABELS:
        raise InputError(f"there are {count:,} different labels, and the limit is {MAX_LABELS:,}; merge or drop some")


def _is_long_number(text: str) -> bool:
    return re.fullmatch(r"[0-9]{3,}", text) is not None
