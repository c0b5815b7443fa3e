"""Lists the arrays of an HDF5 file with h5py. Nothing that lies in another file is ever opened."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import require_within_limit
from nas1d.bench.data.readers.array_files.variable import MAX_VARIABLES, Contents, Index, Variable
from nas1d.strategies.core.errors import InputError

ELSEWHERE = "is a link, or has its values in another file, and neither is followed"

_MAX_TEXT_BYTES = 10**8


def hdf5_contents(path: Path) -> Contents:
    """Return the file's data sets, and the attributes of the file, its groups and its data sets."""
    contents = Contents()
    with opened(path) as file:
        for name, item in walk(file):
            if item is None:
                contents.unread[name] = ELSEWHERE
            elif "pandas_type" in item.attrs:
                raise InputError("it is a pandas table, parts of which are pickled; save it with to_parquet or to_csv")
            else:
                _add_attributes(contents, name, item)
                if isinstance(item, h5py.Dataset):
                    _add_dataset(contents, name, item, path)
    return contents


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    """Open a file to read it, and turn the library's errors into `InputError`."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"the HDF5 file is damaged, cut short or compressed by a plug-in ({str(error)[:120]}); save it again"
        ) from error


def walk(file: h5py.File, hidden: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each group and data set with its path, and None for one that is not stored there. `hidden` are skipped."""
    pending, seen, count = [("", file["/"])], set(), 0
    while pending:
        path, item = pending.pop()
        yield path, item if item is not None and is_stored_here(item) else None
        # A group may hold itself.
        if not isinstance(item, h5py.Group) or item in seen:
            continue
        seen.add(item)
        count += len(item)
        if count > MAX_VARIABLES:
            raise InputError(f"it has over {MAX_VARIABLES:,} arrays; stack the signals in one")
        for name in sorted(set(item) - set(hidden), reverse=True):
            # A soft link may lead through an external one.
            is_hard = isinstance(item.get(name, getlink=True), h5py.HardLink)
            pending.append((f"{path}/{name}".lstrip("/"), item[name] if is_hard else None))


def is_stored_here(item: Any) -> bool:
    """Return whether a group or data set takes no values from another file."""
    return not isinstance(item, h5py.Dataset) or not (item.is_virtual or item.external)


def _add_dataset(contents: Contents, name: str, dataset: h5py.Dataset, path: Path) -> None:
    is_text = h5py.check_string_dtype(dataset.dtype) is not None
    if dataset.shape is None or not (is_text or dataset.dtype.kind in "biuf"):
        contents.unread[name] = "holds neither plain numbers nor text"
    elif is_text and dataset.size * dataset.dtype.itemsize > _MAX_TEXT_BYTES:
        contents.unread[name] = f"has over {_MAX_TEXT_BYTES:,} bytes of text"
    else:
        # A whole chunk is unpacked to read any value in it.
        require_within_limit(dataset.chunks or (), "save it in smaller chunks")
        contents.variables[name] = Variable(dataset.shape, is_text, partial(_load, path, name))


def _add_attributes(contents: Contents, owner: str, item: Any) -> None:
    for name in item.attrs:
        # An attribute of a type that NumPy lacks is of no use here.
        with suppress(OSError, TypeError):
            values = _decoded(item.attrs[name])
            if values.dtype.kind in "biufU":
                contents.variables[f"{owner}/{name}".lstrip("/")] = Variable.of(values)


def _load(path: Path, name: str, index: Index) -> NDArray[Any]:
    with opened(path) as file:
        return _decoded(file[name][index])


def _decoded(stored: Any) -> NDArray[Any]:
    """Return values with their bytes as text."""
    values = np.asarray(stored)
    if values.dtype.kind not in "SO" or not all(isinstance(cell, bytes | str) for cell in values.flat):
        return values
    texts = [cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in values.flat]
    return np.array(texts, str).reshape(values.shape)
