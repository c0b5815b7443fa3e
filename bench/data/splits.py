"""Divides rows into training, validation and test parts, and the non-test rows into folds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nas1d.bench.data.dataset import PARTS, Dataset, Indices, Texts
from nas1d.strategies.errors import InputError

SHARES = (0.7, 0.2, 0.1)
FOLDS = 5


@dataclass(frozen=True)
class Split:
    parts: Texts  # one of PARTS for each row
    folds: Indices  # -1 for test rows

    def rows(self, part: str) -> Indices:
        return np.flatnonzero(self.parts == part)


def split_unit(dataset: Dataset, asked: str | None) -> str:
    """What stays together: subject, record or row."""
    if asked == "subject" and dataset.groups is None:
        raise InputError(f"{dataset.name}: --split subject needs a groups array that names each row's subject")
    if asked == "row":
        return "row"
    return "subject" if dataset.groups is not None else "record" if dataset.records is not None else "row"


def make_split(dataset: Dataset, unit: str, seed: int) -> Split:
    keys = {"subject": dataset.groups, "record": dataset.records, "row": None}[unit]
    units = _inseparable(dataset, keys)
    rng = np.random.default_rng(seed)

    def divide(rows: NDArray[np.bool_], shares: Sequence[float]) -> Indices:
        return _divide(np.unique(units[rows], return_inverse=True)[1], dataset.y[rows], shares, rng)

    if dataset.given_split is None:
        parts = np.array(PARTS)[divide(np.ones(len(units), bool), SHARES)]
    else:
        parts = dataset.given_split.astype(np.array(PARTS).dtype)
        if keys is not None:
            _refuse_shared(dataset.name, unit, keys, parts)
        if "validation" not in parts:
            parts[parts == "train"] = np.array(PARTS)[divide(parts == "train", SHARES[:2])]
    if len(set(parts)) < len(PARTS) or len(set(dataset.y[parts == "train"])) < 2:
        remedy = "give more data" if unit == "row" else "give more data, or use --split row"
        raise InputError(
            f"{dataset.name}: {units.max() + 1} separate {unit}s are too few for a training part with two classes, "
            f"a validation part and a test part (identical rows stay together); {remedy}"
        )
    folds = np.full(len(parts), -1)
    folds[parts != "test"] = np.unique(divide(parts != "test", [1.0] * FOLDS), return_inverse=True)[1]
    return Split(parts, folds)


def absent_classes(dataset: Dataset, split: Split) -> dict[str, list[str]]:
    """For each part that lacks some, the classes that it lacks."""
    absent = {part: np.setdiff1d(np.arange(len(dataset.classes)), dataset.y[split.rows(part)]) for part in PARTS}
    return {part: [dataset.classes[index] for index in indices] for part, indices in absent.items() if len(indices)}


def copies_across_parts(dataset: Dataset, split: Split) -> int:
    """How many different rows occur in more than one part."""
    return len(_shared(_inseparable(dataset, None), split.parts))


def _shared(keys: NDArray[Any], parts: Texts) -> NDArray[Any]:
    present, counts = np.unique(np.concatenate([np.unique(keys[parts == part]) for part in PARTS]), return_counts=True)
    return np.asarray(present[counts > 1])


def _refuse_shared(name: str, unit: str, keys: Texts, parts: Texts) -> None:
    if len(shared := _shared(keys, parts)):
        raise InputError(
            f"{name}: its split array puts {unit} {str(shared[0])!r} ({len(shared)} in all) in more than one part; "
            "mend or remove that array, or accept the overlap with --split row"
        )


def _inseparable(dataset: Dataset, keys: Texts | None) -> Indices:
    """Number the sets of rows that share a key or are identical."""
    digests = np.array([hashlib.sha256(row.data).digest() for row in dataset.x])
    links = []
    for column in (digests,) if keys is None else (digests, keys):
        _, first, inverse = np.unique(column, return_index=True, return_inverse=True)
        links.append(first[inverse])
    rows = len(digests)
    edges = (np.tile(np.arange(rows), len(links)), np.concatenate(links))
    graph = coo_array((np.ones(rows * len(links)), edges), shape=(rows, rows))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _divide(units: Indices, y: Indices, shares: Sequence[float], rng: np.random.Generator) -> Indices:
    """Give each row a part: the best stratified of several random deals of whole units."""
    targets = np.array(shares) / sum(shares)
    y = np.unique(y, return_inverse=True)[1]
    totals, sizes = np.bincount(y), np.bincount(units)
    # A unit is dealt with the others that share its rarest class.
    by_rarity = np.argsort(np.argsort(totals, kind="stable"))
    strata = np.full(len(sizes), len(totals))
    np.minimum.at(strata, units, by_rarity[y])

    def deal(attempt: int) -> Indices:
        dealt = np.empty(len(sizes), np.int64)
        # Few units in many strata cannot fill every part, so every other deal ignores the strata.
        for stratum in [None] if attempt % 2 else np.unique(strata):
            members = rng.permutation(len(sizes) if stratum is None else np.flatnonzero(strata == stratum))
            dealt[members] = _cut(sizes[members], targets, rng)
        return dealt[units]

    def imbalance(parts: Indices) -> list[float]:
        counts = np.bincount(parts * len(totals) + y, minlength=len(targets) * len(totals)).reshape(len(targets), -1)
        gap = np.abs(counts / totals - targets[:, None]).mean(axis=1) + np.abs(counts.sum(axis=1) / len(y) - targets)
        faults = (~counts.any(axis=1), counts[0] == 0, counts == 0, gap)  # the gravest first
        return [float(fault.sum()) for fault in faults]

    attempts = int(np.clip(100_000 // (len(sizes) + 20 * len(totals)), 2, 400))
    return min(map(deal, range(attempts)), key=imbalance)


def _cut(sizes: Indices, targets: NDArray[np.float64], rng: np.random.Generator) -> Indices:
    """Cut a line of units by their rows. Every part gets one while there are enough, the first parts first."""
    if len(sizes) <= len(targets):
        return np.arange(len(sizes))
    # A random point of each unit decides its side, so that rounding favours no part over many classes.
    positions = (np.cumsum(sizes) - sizes * rng.random()) / sizes.sum()
    counts = np.bincount(np.searchsorted(np.cumsum(targets)[:-1], positions), minlength=len(targets))
    for empty in np.flatnonzero(counts == 0):
        counts[counts.argmax()] -= 1
        counts[empty] = 1
    return np.repeat(np.arange(len(targets)), counts)
