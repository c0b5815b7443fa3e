"""Whom a model has seen: digests of its training and validation rows, and of their subjects' keys."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Mask, Texts, digest, row_digests
from nas1d.bench.data.names import loose
from nas1d.bench.results.files import written_whole
from nas1d.strategies.errors import InputError

_FILE = "seen.npz"


def keep_seen(folder: Path, staging: Path, x: Floats, subjects: Texts | None) -> None:
    keys = _key_digests(np.array([], str) if subjects is None else subjects)
    with written_whole(folder / _FILE, staging) as file:
        np.savez(file, rows=np.unique(row_digests(x)), subjects=np.unique(keys))


def seen_rows(folder: Path, x: Floats, subjects: Texts | None) -> Mask | None:
    """The rows of subjects that it saw, under that key or another. None if the model keeps no list."""
    if not (folder / _FILE).exists():
        return None
    try:
        with np.load(folder / _FILE) as kept:
            rows, keys = kept["rows"], kept["subjects"]
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{folder / _FILE} is damaged; copy the model again") from error
    copies = np.isin(row_digests(x), rows)
    return copies if subjects is None else np.isin(subjects, subjects[copies]) | np.isin(_key_digests(subjects), keys)


def _key_digests(keys: Texts) -> NDArray[np.uint64]:
    distinct, inverse = np.unique(keys, return_inverse=True)
    return np.array([digest(loose(key).encode(errors="replace")) for key in distinct.tolist()], np.uint64)[inverse]
