"""Checks labelled signals, and gives them one shape whatever file they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Targets, Texts
from nas1d.bench.data.digests import hash_of_all
from nas1d.bench.data.ecg.config import Preparation
from nas1d.bench.data.features import checked_features
from nas1d.bench.data.gaps import filled_signals
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.labels.diagnosis_codes import is_usual_pair
from nas1d.bench.data.labels.targets import (
    checked_column,
    label_merges,
    record_keys,
    subject_keys,
    subject_merges,
)
from nas1d.bench.data.readers.names import bare
from nas1d.bench.data.signals import Signals
from nas1d.bench.data.splitting.chains import Chains, chains_in_records
from nas1d.bench.data.units import unit_keys
from nas1d.bench.tasks.base import Task
from nas1d.bench.tasks.choice import make_targets
from nas1d.strategies.core.errors import InputError
from nas1d.strategies.spaces.blueprint import Shape

PARTS = ("train", "validation", "test")
_PART_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}


@dataclass(frozen=True)
class Dataset:
    """Holds checked signals with their targets, and what is known of their subjects and records."""

    name: str
    inputs: Inputs
    y: Targets
    classes: tuple[str, ...]  # empty for a task that has none
    task: Task
    groups: Texts | None = None
    records: Texts | None = None
    given_split: Texts | None = None
    synthetic: bool = False
    notes: tuple[str, ...] = ()  # on how it was read
    channels: tuple[str, ...] = ()  # their names, where known
    split_by_rule: bool = False  # `given_split` came from --test-where, so its overlaps are removed, not refused
    known_overlap: tuple[str, ...] = ()
    unit: str = "row"  # what counts once in a score
    positive_codes: tuple[str, ...] = ()  # as --positive gave them
    preparation: Preparation = field(default_factory=Preparation)
    rate: float | None = None  # in Hz, where the file states it
    feature_names: tuple[str, ...] = ()  # of `inputs.features`
    starts: Indices | None = None  # each row's first sample in its record, where that is known

    @property
    def x(self) -> Floats:
        """Return the signals as rows x length x channels. For unequal rows this is a padded copy of them all."""
        return self.inputs.signals

    @property
    def shortest(self) -> int | None:
        """Return the length of the shortest row, or None if all have one length."""
        return self.inputs.shortest

    @property
    def positive(self) -> str | None:
        """Return the second of two classes, if it is known to be the one to detect."""
        return self.classes[1] if self.positive_codes or is_usual_pair(self.classes) else None

    @cached_property
    def unit_keys(self) -> NDArray[Any]:
        """Return each row's key in the unit that is scored."""
        return unit_keys(self.unit, len(self.y), self.records, self.groups)

    @cached_property
    def chains(self) -> Chains:
        """Return which rows share samples. Every split needs that."""
        if self.starts is None:
            return self.inputs.chains
        return chains_in_records(self.records, self.starts, self.inputs.longest)

    @property
    def shape(self) -> Shape:
        """Return what a search space needs to know of the data."""
        shape = self.task.shape(self.inputs.longest, self.inputs.channels, self.classes)
        has_context = bool(self.preparation.recipe and self.preparation.recipe.context)
        return replace(shape, features=len(self.feature_names), has_context=has_context)

    @property
    def labels(self) -> Texts:
        """Return each row's label as text."""
        return self.as_text(self.y)

    @property
    def decoded_labels(self) -> NDArray[Any]:
        """Return each row's label as its task gives it: a class's name, or a number."""
        return self.task.decode(self.y, self.classes)

    def as_text(self, targets: Targets) -> Texts:
        """Return targets or predictions as the text that tables store."""
        return self.task.decode(targets, self.classes).astype(str)

    @cached_property
    def strata(self) -> Indices:
        """Return each row's stratum, such as its class, which a split spreads evenly over its parts."""
        return self.task.strata(self.y)

    def examples(self, rows: Indices) -> Indices:
        """Return the first of these rows in each stratum."""
        return rows[np.unique(self.strata[rows], return_index=True)[1]]

    @cached_property
    def fingerprint(self) -> str:
        """Return a hash of the signals, labels, keys, given split and any features."""
        digest = hash_of_all(self.inputs)
        for column in (self.decoded_labels, self.groups, self.records, self.given_split):
            digest.update(repr(None if column is None else column.tolist()).encode())
        if (features := self.inputs.features) is not None:
            digest.update(repr(self.feature_names).encode())
            # NaN has many bit patterns, and zero has two.
            digest.update(np.where(np.isnan(features), np.float32(np.inf), features + 0).tobytes())
        return digest.hexdigest()

    def describe(self) -> dict[str, Any]:
        """Return the data set's entry in study.json."""
        return {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "synthetic": self.synthetic,
            "task": self.task.name,
            "rows": len(self.y),
            "length": self.shape.length,
            "channels": self.shape.channels,
            "channel_names": list(self.channels),
            "feature_names": list(self.feature_names),
            "classes": self.task.class_counts(self.y, self.classes),
            "groups": None if self.groups is None else len(np.unique(self.groups)),
            "unit": self.unit,
            "positive": self.positive,
            "excluded": dict(self.preparation.excluded),
            "split_given": self.given_split is not None,
            "notes": list(self.notes),
        }


def make_dataset(
    name: str,
    x: NDArray[Any] | Signals,
    y: NDArray[Any],
    groups: NDArray[Any] | None = None,
    records: NDArray[Any] | None = None,
    split: NDArray[Any] | None = None,
    synthetic: bool = False,
    task: str | None = None,
    positive: tuple[str, ...] = (),
    classes: tuple[str, ...] = (),
    features: NDArray[Any] | None = None,
    feature_names: tuple[str, ...] = (),
) -> Dataset:
    """Check the arrays, fill gaps and encode the labels. Without a `task`, the labels decide it."""
    signals, notes = filled_signals(Signals.of(x))
    rows = len(signals)
    features, feature_names = (None, ()) if features is None else checked_features(features, feature_names, rows)
    subjects = None if groups is None else subject_keys(groups, rows)
    records = None if records is None else record_keys(records, rows)
    encoded = make_targets(y, rows, task, positive, owners=records if subjects is None else subjects, classes=classes)
    return Dataset(
        name=name,
        inputs=Inputs(signals, features=features),
        y=encoded.targets,
        classes=encoded.classes,
        task=encoded.task,
        groups=subjects,
        records=records,
        given_split=None if split is None else _parts(split, rows),
        synthetic=synthetic,
        notes=(*notes, *label_merges(y), *subject_merges(groups)),
        positive_codes=positive,
        feature_names=feature_names,
    )


def part_named(text: str) -> str:
    """Return the usual name of a part of the split, such as validation for val."""
    return _PART_SPELLINGS.get(text.lower(), text.lower())


def channel_order(actual: Sequence[str], wanted: Sequence[str]) -> list[int] | slice | None:
    """Return the index that puts channels in the wanted order, or None if their names differ."""
    actual_names, wanted_names = list(map(bare, actual)), list(map(bare, wanted))
    if not actual_names or not wanted_names or actual_names == wanted_names:
        return slice(None)
    return list(map(actual_names.index, wanted_names)) if sorted(actual_names) == sorted(wanted_names) else None


def _parts(split: NDArray[Any], rows: int) -> Texts:
    """Check a given split, and return each row's part."""
    texts = checked_column("split", split, rows).astype(str).tolist()
    parts = np.array(list(map(part_named, texts)))
    known = np.isin(parts, PARTS)
    if not known.all():
        row = known.argmin()
        raise InputError(f"split is {texts[row]!r} in row {row}; it must be train, validation or test")
    if not {"train", "test"} <= set(parts):
        raise InputError("split must have both train and test rows; leave it out to have the data split for you")
    return parts
