"""Divides rows into training, validation and test parts, and the non-test rows into folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nas1d.bench.data.arrays import Indices, Mask, Targets, Texts
from nas1d.bench.data.dataset import PARTS, Dataset
from nas1d.bench.data.splitting.blocks import CUT_OUT, time_blocks
from nas1d.bench.data.splitting.chains import Chains
from nas1d.bench.data.splitting.multilabel import deal_by_labels
from nas1d.strategies.core.errors import InputError
from nas1d.strategies.core.seeds import derive_seed

SHARES = (0.7, 0.2, 0.1)
FOLDS = 5
LEFT_OUT = "left_out"
_UNDEALT = "undealt"
_PART_TYPE = np.array(PARTS).dtype


class TooFewToSplitError(InputError):
    """Reports that there are too few separate subjects, records or rows to fill every part."""


@dataclass(frozen=True)
class Split:
    """Assigns each row to a part and a fold."""

    parts: Texts  # one of PARTS, or LEFT_OUT, for each row
    folds: Indices  # -1 for the rows that a search never sees

    @property
    def searched_rows(self) -> Indices:
        """Return the numbers of the rows that a search may see: those for training and validation."""
        return np.flatnonzero(self.folds >= 0)

    def rows(self, part: str) -> Indices:
        """Return the numbers of the rows in this part."""
        return np.flatnonzero(self.parts == part)


def split_unit(dataset: Dataset, requested: str | None) -> str:
    """Return what a split keeps together: subject, record or row."""
    if requested == "subject" and dataset.groups is None:
        raise InputError(
            f"{dataset.name}: --split subject needs to know each row's subject; name its column with --group"
        )
    if requested == "row":
        return "row"
    if dataset.groups is not None:
        return "subject"
    return "row" if dataset.records is None else "record"


def shares(holdout: float | None) -> tuple[float, ...]:
    """Return the share of the rows that each part aims at. A `holdout` of 0 leaves no test part."""
    if holdout is None:
        return SHARES
    searched = tuple(share / sum(SHARES[:2]) * (1 - holdout) for share in SHARES[:2])
    return (*searched, holdout) if holdout else searched


def split_seed(seed: int, repeat: int) -> int:
    """Return the seed of one repeat's split."""
    return derive_seed(seed, "split", repeat)


def make_split(dataset: Dataset, unit: str, seed: int, holdout: float | None = None) -> Split:
    """Split the rows, keeping each `unit` whole. `holdout` is the test part's share, in place of the usual one."""
    keys = {"subject": dataset.groups, "record": dataset.records, "row": None}[unit]
    if holdout and dataset.given_split is not None:
        raise InputError(f"{dataset.name} has its own test rows; leave --holdout out, or give 0 to train on them too")
    copies, chains = dataset.inputs.digests, dataset.chains
    if dataset.given_split is None or holdout == 0:
        parts = np.full(len(copies), _UNDEALT, _PART_TYPE)
    else:
        parts = _given_parts(dataset, unit, keys, copies, chains)
    # Test rows that were given need no blocks, and none of them may be lost.
    dealt = np.flatnonzero(~np.isin(parts, ("test", LEFT_OUT)))
    blocks = np.full(len(parts), CUT_OUT)
    blocks[dealt] = time_blocks(chains.take(dealt), dataset.strata[dealt], None if keys is None else keys[dealt])
    parts[dealt[blocks[dealt] == CUT_OUT]] = LEFT_OUT
    kept, units = blocks != CUT_OUT, np.full(len(parts), -1)
    units[kept] = _inseparable([column[kept] for column in (copies, blocks, keys) if column is not None])
    rng = np.random.default_rng(seed)

    def divide(rows: Mask, shares: Sequence[float]) -> Indices:
        numbers = np.unique(units[rows], return_inverse=True)[1]
        if dataset.task.multi_hot:
            return _divide_by_labels(numbers, dataset.y[rows], shares, rng)
        return _divide(numbers, dataset.strata[rows], shares, rng)

    if _UNDEALT in parts:
        parts[kept] = np.array(PARTS)[divide(kept, shares(holdout))]
    elif "validation" not in parts and "train" in parts:
        parts[kept] = np.array(PARTS)[divide(kept, SHARES[:2])]
    if not set(parts) >= set(PARTS[: len(shares(holdout))]) or len(set(dataset.strata[parts == "train"])) < 2:
        remedy = "give more data" if unit == "row" else "give more data, or use --split row"
        if LEFT_OUT in parts and dataset.split_by_rule:
            raise InputError(
                f"{dataset.name}: too few rows are left to train on once the {unit}s that --test-where picks "
                f"are set aside; pick by a column that keeps {unit}s whole"
            )
        raise TooFewToSplitError(
            f"{dataset.name}: {units.max() + 1} separate {unit}s are too few for a training part with two labels, "
            f"a validation part and a test part (rows that share samples stay together); {remedy}"
        )
    folds, searched = np.full(len(parts), -1), np.isin(parts, PARTS[:2])
    folds[searched] = np.unique(divide(searched, [1.0] * FOLDS), return_inverse=True)[1]
    return Split(parts, folds)


def absent_classes(dataset: Dataset, split: Split) -> dict[str, list[str]]:
    """Return the classes that each part lacks, for the parts that lack some."""
    absent = {}
    for part in PARTS:
        if part not in split.parts:
            continue
        counts = dataset.task.class_counts(dataset.y[split.rows(part)], dataset.classes)
        if names := [name for name, count in counts.items() if count == 0]:
            absent[part] = names
    return absent


def shared_keys(keys: NDArray[Any], parts: Texts) -> NDArray[Any]:
    """Return the keys that occur in more than one part."""
    present, counts = np.unique(np.concatenate([np.unique(keys[parts == part]) for part in PARTS]), return_counts=True)
    return np.asarray(present[counts > 1])


def _given_parts(dataset: Dataset, unit: str, keys: Texts | None, copies: NDArray[Any], chains: Chains) -> Texts:
    """Return the data's own split, less the rows that would give a later part's rows away."""
    assert dataset.given_split is not None
    parts = dataset.given_split.astype(_PART_TYPE)
    if keys is not None and dataset.split_by_rule:
        parts[(parts != "test") & np.isin(keys, keys[parts == "test"])] = LEFT_OUT
    elif keys is not None:
        _refuse_shared(dataset, unit, keys, parts)
    for held_out, earlier in (("test", PARTS[:2]), ("validation", PARTS[:1])):
        chosen = parts == held_out
        parts[np.isin(parts, earlier) & (np.isin(copies, copies[chosen]) | chains.touching(chosen))] = LEFT_OUT
    return parts


def _refuse_shared(dataset: Dataset, unit: str, keys: Texts, parts: Texts) -> None:
    shared = np.setdiff1d(shared_keys(keys, parts), np.array(dataset.known_overlap, str))
    if len(shared):
        raise InputError(
            f"{dataset.name}: its own split puts {unit} {str(shared[0])!r} ({len(shared)} in all) "
            "in more than one part; fix or remove that split, or accept the overlap with --split row"
        )


def _inseparable(columns: Sequence[NDArray[Any]]) -> Indices:
    """Number the sets of rows that share a value in any of these columns."""
    links = []
    for column in columns:
        _, first, inverse = np.unique(column, return_index=True, return_inverse=True)
        links.append(first[inverse])
    rows = len(columns[0])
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
        return _faults(counts, counts.sum(axis=1), targets)

    attempts = int(np.clip(100_000 // (len(sizes) + 20 * len(totals)), 2, 400))
    return min(map(deal, range(attempts)), key=imbalance)


def _divide_by_labels(units: Indices, y: Targets, shares: Sequence[float], rng: np.random.Generator) -> Indices:
    """Give each row a part: the best of several deals of whole units. `y` is rows x labels."""
    targets, sizes = np.array(shares) / sum(shares), np.bincount(units)
    counts = np.column_stack(
        [np.bincount(units[label > 0], minlength=len(sizes)) for label in y.T if label.any()] or [sizes]
    )

    def deal(attempt: int) -> Indices:
        # Few units with many labels cannot fill every part, so one deal ignores the labels.
        return deal_by_labels(counts if attempt else counts[:, :0], sizes, targets, rng)

    def imbalance(parts: Indices) -> list[float]:
        of_parts = np.array([counts[parts == part].sum(axis=0) for part in range(len(targets))])
        return _faults(of_parts, np.bincount(parts, sizes, len(targets)), targets)

    attempts = int(np.clip(50_000 // (len(sizes) + 100 * y.shape[1]), 2, 50))
    return min(map(deal, range(attempts)), key=imbalance)[units]


def _faults(counts: Indices, rows: NDArray[Any], targets: NDArray[np.float64]) -> list[float]:
    """Return what is wrong with a deal, the gravest first, given each part's rows of each class and in all."""
    gap = np.abs(counts / counts.sum(axis=0) - targets[:, None]).mean(axis=1) + np.abs(rows / rows.sum() - targets)
    return [float(fault.sum()) for fault in (rows == 0, counts[0] == 0, counts == 0, gap)]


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
