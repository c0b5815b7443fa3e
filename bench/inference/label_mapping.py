"""Maps other data's labels to a model's classes. A label that the model does not know is never guessed at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nas1d.bench.data.arrays import Targets, Texts
from nas1d.bench.data.labels.diagnosis_codes import class_name, holding, refuse_lists
from nas1d.bench.data.labels.label_lists import has_label_columns, joined_labels, label_texts, read_multi_hot
from nas1d.bench.data.labels.targets import class_key
from nas1d.bench.data.readers.names import listed, loose, plain
from nas1d.bench.data.reading import RawRows
from nas1d.bench.inference.model import Model
from nas1d.strategies.core.errors import InputError


@dataclass(frozen=True)
class MappedLabels:
    """Holds labels under a model's names for them, with the class to detect."""

    labels: Targets
    positive: str | None
    note: str = ""  # how, where they were not the model's own


def map_labels(model: Model, rows: RawRows, count: int, requested: Sequence[str], are_lists: bool) -> MappedLabels:
    """Return the labels of `count` rows under the model's names for them. `requested` is this command's --positive."""
    assert rows.y is not None
    prepared = rows.preparation.positive
    classes, positive = model.classes.tolist(), model.metadata.positive
    model_codes = model.metadata.positive_codes or ([positive] if positive else [])
    if requested and not (model.task.categorical and len(classes) == 2):
        raise InputError("--positive goes with a model of two classes")
    # A model that was trained on columns without names knows them by their places.
    names = rows.classes
    if classes == list(map(str, range(len(names)))):
        names = ()
    if model.task.multi_hot:
        return _label_lists(classes, rows.y, count, names)
    if not model.task.categorical:
        return MappedLabels(model.task.read_labels(rows.y, count), None)
    labels = label_texts(rows.y, count, names=names, are_lists=are_lists, positive=requested or model_codes)
    texts = labels.astype(str)
    if positive and prepared and not requested and not _same(prepared, model_codes):
        raise InputError(
            f"it was prepared to detect {class_name(prepared)}, and the model detects {positive}; "
            "say with --positive which of its labels that is"
        )
    if positive and (requested or classes[0] == f"not {positive}"):
        return _by_codes(texts, requested, model_codes, (classes[0], positive))
    spellings = {class_key(plain(name)): name for name in classes}
    distinct, inverse = np.unique(texts, return_inverse=True)
    named = {label: spellings.get(class_key(plain(label))) for label in distinct.tolist()}
    if unknown := [label for label, name in named.items() if name is None]:
        if positive:
            refuse_lists(labels)
        remedy = f", or say with --positive which of them is the model's {positive}" if positive else ""
        raise InputError(
            f"it has the labels {listed(unknown)}, and the model knows {listed(classes)}; rename them{remedy}"
        )
    if requested:
        positive = next((name for name in classes if _same([name], requested)), None)
        if not positive:
            raise InputError(f"--positive must be one of the model's classes, {listed(classes)}")
    merges = (
        f"{label!r} counts as the model's {name!r}."
        for label, name in named.items()
        if plain(label) != plain(name or "")
    )
    return MappedLabels(np.array(list(named.values()))[inverse], positive, " ".join(merges))


def _label_lists(classes: list[str], y: Targets, count: int, names: Sequence[str]) -> MappedLabels:
    """Keep the labels that a multi-label model knows. Another site's lists nearly always have some others."""
    notes = []
    if has_label_columns(y) and not names:
        if y.shape[1] != len(classes):
            raise InputError(
                f"y has {y.shape[1]:,} columns, and the model has {len(classes):,} labels; "
                "name the columns in an array classes"
            )
        names = classes
        notes.append("Nothing names the columns of y, so they are taken in the model's order.")
    names, multi_hot = read_multi_hot(y, count, names, known=classes)
    columns = {class_key(name): column for column, name in enumerate(classes)}
    targets, unknown = np.zeros((count, len(classes)), np.uint8), []
    for name, has_label in zip(names, multi_hot.T, strict=True):
        if class_key(name) in columns:
            targets[:, columns[class_key(name)]] = has_label
        else:
            unknown.append(name)
    if unknown and len(unknown) == len(names):
        raise InputError(f"it has the labels {listed(unknown)}, and the model knows {listed(classes)}; rename them")
    if unknown:
        notes.append(f"The model does not know these labels, so they are ignored: {listed(unknown, 10)}.")
    return MappedLabels(joined_labels(targets, classes), None, " ".join(notes))


def _by_codes(
    texts: Texts, requested: Sequence[str], model_codes: Sequence[str], classes: tuple[str, str]
) -> MappedLabels:
    """Make two classes: the labels that have one of the codes, and all the others."""
    is_positive, name = holding(texts, requested or model_codes), class_name(requested or model_codes)
    if not is_positive.any() and not _same(requested, model_codes):
        raise InputError(
            f"no label has {name}; they are {listed(np.unique(texts), 3)}. Give this data's code as --positive, "
            f"or --positive {','.join(model_codes)} if it truly has no such case"
        )
    note = f"Labels that have {name} count as {classes[1]}, and all others as {classes[0]}."
    return MappedLabels(np.array(classes)[is_positive.astype(int)], classes[1], note)


def _same(first: Sequence[str], second: Sequence[str]) -> bool:
    return set(map(loose, first)) == set(map(loose, second))
