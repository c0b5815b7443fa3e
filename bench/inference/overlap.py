"""Finds overlap with a model's training data, by digests of its rows and of their subjects' and records' keys."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Indices, Mask, Texts, digest
from nas1d.bench.data.dataset import Dataset
from nas1d.bench.data.digests import hashed_length, row_digests
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.readers.names import loose
from nas1d.bench.results.files import atomic_write, reporting_damage

_FILE = "seen.npz"


@dataclass(frozen=True)
class Overlap:
    """Marks the rows of new data whose signal, record or subject a model has seen."""

    rows: Mask
    by_subject: bool  # both sides name their subjects; else another record of a known subject goes unnoticed


def save_training_digests(folder: Path, staging: Path, dataset: Dataset, rows: Indices) -> None:
    """Save the digests of the rows that a model was trained and validated on."""
    records, groups = (None if keys is None else keys[rows] for keys in (dataset.records, dataset.groups))
    digests = {"rows": dataset.inputs.digests[rows], **_key_digests(records, groups)}
    arrays: dict[str, Any] = {name: np.unique(values) for name, values in digests.items()}
    arrays["padded_to"] = hashed_length(dataset.inputs)
    with atomic_write(folder / _FILE, staging) as file:
        np.savez(file, **arrays)


def find_overlap(folder: Path, x: Inputs, records: Texts | None, groups: Texts | None) -> Overlap | None:
    """Return which rows the model has seen, or None if it has no digests."""
    if not (folder / _FILE).exists():
        return None
    with reporting_damage(folder / _FILE, "; copy the model again"), np.load(folder / _FILE) as file:
        stored = {"rows": file["rows"], **file}
        # Files without this are of models that take whole rows, and `x` is then padded to the same length.
        padded_to = int(stored.get("padded_to", x.longest))
    digests = {"rows": row_digests(x, padded_to), **_key_digests(records, groups)}
    recurs = {name: np.isin(values, stored[name]) for name, values in digests.items() if name in stored}
    # Records' names recur from one hospital to the next, so they count only where subjects cannot be compared.
    rows = recurs["rows"] | recurs.get("subjects", recurs.get("records", False))
    owners = records if groups is None else groups
    return Overlap(rows if owners is None else np.isin(owners, owners[rows]), "subjects" in recurs)


def _key_digests(records: Texts | None, groups: Texts | None) -> dict[str, NDArray[np.uint64]]:
    digests = {}
    for name, keys in (("records", records), ("subjects", groups)):
        # With one record for each subject, the subjects' keys are only the records'.
        if keys is not None and (name == "records" or records is None or (keys != records).any()):
            distinct, inverse = np.unique(keys, return_inverse=True)
            of_distinct = [digest(loose(key).encode(errors="replace")) for key in distinct.tolist()]
            digests[name] = np.array(of_distinct, np.uint64)[inverse]
    return digests
