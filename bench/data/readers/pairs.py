"""Reads a data set that comes as two files: one to train on and one to test on."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.dataset import channel_order
from nas1d.bench.data.features import checked_features, matched_features
from nas1d.bench.data.labels.targets import checked_column
from nas1d.bench.data.readers.files import READERS, read_file
from nas1d.bench.data.readers.formats import is_raw_record
from nas1d.bench.data.readers.names import listed
from nas1d.bench.data.readers.rates import rates_differ
from nas1d.bench.data.readers.unsupported import advice_for
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.bench.data.signals import Signals
from nas1d.strategies.core.errors import InputError, naming

_TRAIN = re.compile(r"(?i)(?:^|[_ .-])(train)(?![a-z])")


def test_file_beside(train: Path) -> Path | None:
    """Return the file in the same folder that has TEST in its name where this one has TRAIN, if there is one."""
    match = _TRAIN.search(train.name)
    if not match:
        return None
    name = f"{train.name[: match.start(1)]}test{train.name[match.end(1) :]}".lower()
    return next((path for path in sorted(train.parent.iterdir()) if path.name.lower() == name), None)


def has_pair(folder: Path) -> bool:
    """Return whether a folder holds a training file and its test file."""
    trains = (path for path in folder.iterdir() if path.suffix.lower() in READERS and test_file_beside(path))
    return any(not is_raw_record(path) for path in trains)


def find_pair(folder: Path, title: str | None = None) -> tuple[str, Path, Path]:
    """Return the title, the training file and the test file of a data set in a folder.

    It is the one named `title`. With no title, it is the one that is named as the folder is, or else the only one.
    """
    name = title or folder.resolve().name
    pairs: dict[str, tuple[str, Path, Path]] = {}
    files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in READERS and path.name[0] != "."]
    for train in sorted(files, key=lambda path: list(READERS).index(path.suffix.lower())):
        # The UEA archive has an ARFF pair for each channel, beside the pair that holds them all.
        if (test := test_file_beside(train)) and not (pairs and re.search(r"Dimension\d+_TRAIN\.arff$", train.name)):
            stem = _TRAIN.sub("", train.stem) or name
            pairs.setdefault(stem.lower(), (stem, train, test))
    if name.lower() in pairs:
        return pairs[name.lower()]
    if len(pairs) == 1 and not title:
        return next(iter(pairs.values()))
    if pairs and not title:
        train_names = listed(train.name for _, train, _ in pairs.values())
        raise InputError(
            f"{folder}: it holds several data sets ({train_names}); give one training file, with --test FILE"
        )
    remedy = "" if title else f"; {_remedy(folder)}"
    raise InputError(f"{folder}: it has no pair of files such as {name}_TRAIN.ts and {name}_TEST.ts{remedy}")


def _remedy(folder: Path) -> str:
    """Return what to do with a folder that has no pair, by what it does hold."""
    paths = sorted(folder.iterdir())
    if any(path.is_dir() or is_raw_record(path) for path in paths):
        return "give a file, or put raw ECG records through prepare first"
    for path in paths:
        advice = advice_for(path.suffix.lower())
        if advice and path.suffix.lower() not in READERS:
            return f"as for {path.name}, {advice}"
    return "give a file of rows. If each file is one record, put the folder through prepare first"


def read_pair(train_file: Path, test_file: Path, reading: ReadOptions) -> RawRows:
    """Return the rows of both files, with those of the second marked as the test part."""
    train = read_file(train_file, reading)
    test = read_file(test_file, replace(reading, label=reading.label or train.label_column))
    with naming(f"{train_file} and {test_file}"):
        signals = [Signals.of(train.x), Signals.of(test.x)]
        order = channel_order(test.channels, train.channels) if signals[0].channels == signals[1].channels else None
        if order is None:
            raise InputError("their channels differ; give both the same ones")
        signals[1] = signals[1].with_channels(order)
        _require_same_preprocessing(train, test)
        if train.classes != test.classes:
            raise InputError("their classes differ; give both the same ones, in the same order")
        _require_same_length(*signals)
        sizes = list(map(len, signals))
        excluded = Counter(train.preparation.excluded) + Counter(test.preparation.excluded)
        parts = np.full(sizes[0], "train") if train.split is None else train.split.ravel().astype(str)
        joined = {
            name: _joined(name, [getattr(train, name), getattr(test, name)], sizes)
            for name in ("y", "groups", "records", "chosen")
        }
        features, feature_names = _joined_features(train, test, sizes)
        return replace(
            train,
            starts=None,  # two files may give one key to different records
            features=features,
            feature_names=feature_names,
            **joined,
            x=Signals.join(signals),
            split=np.concatenate([parts, np.full(sizes[1], "test")]),
            preparation=replace(train.preparation, excluded=excluded),
            subgroups={name: np.concatenate([cells, test.subgroups[name]]) for name, cells in train.subgroups.items()},
            notes=tuple(dict.fromkeys(train.notes + test.notes)),
            rate=train.rate or test.rate,
        )


def _require_same_preprocessing(train: RawRows, test: RawRows) -> None:
    train_config, test_config = train.preparation.recipe, test.preparation.recipe
    if train_config and test_config:
        for name, first, second in train_config.differences(test_config):
            raise InputError(f"they were prepared differently ({name}: {first}, and {second}); prepare both alike")
    if rates_differ(train.rate, test.rate):
        raise InputError(f"they are sampled at {train.rate:g} Hz and {test.rate:g} Hz; resample one of them")


def _require_same_length(train: Signals, test: Signals) -> None:
    """Refuse two files of equal-length rows whose lengths differ, because their columns were read out of step."""
    are_whole = (x.is_rectangular and not np.isnan(x.samples[x.longest - 1 :: x.longest]).any() for x in (train, test))
    if train.longest != test.longest and all(are_whole):
        raise InputError(
            f"the first's rows all have {train.longest:,} samples and the second's {test.longest:,}; "
            "give both the same columns"
        )


def _joined_features(train: RawRows, test: RawRows, sizes: list[int]) -> tuple[Floats | None, tuple[str, ...]]:
    """Return both files' features, with the names and the coding of the first."""
    if train.features is None and test.features is None:
        return None, ()
    if train.features is None or test.features is None:
        raise InputError("only one of them has features; give both the same columns")
    features, names = checked_features(train.features, train.feature_names, sizes[0])
    with naming("the second"):
        matched = matched_features(*checked_features(test.features, test.feature_names, sizes[1]), names)
    return np.concatenate([features, matched]), names


def _joined(name: str, columns: list[NDArray[Any] | None], sizes: list[int]) -> Any:
    """Return a column of both files as one, or None if neither file has it."""
    present = [column for column in columns if column is not None]
    if len(present) == 1:
        raise InputError(f"only one of them has {name}; give both the same columns")
    if len(present) == 2 and present[0].shape[1:] == present[1].shape[1:] > (1,):
        return np.concatenate(present)  # one-hot labels
    checked = [
        checked_column(name, column, size, may_be_empty=name == "y")
        for column, size in zip(present, sizes, strict=False)
    ]
    return np.concatenate(checked) if checked else None
