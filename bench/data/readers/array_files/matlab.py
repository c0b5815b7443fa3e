"""Lists the arrays of a MATLAB file: with SciPy up to version 7, and with h5py for version 7.3.

Objects, such as tables, strings and function handles, are never decoded. An array loses its axes of length 1.
"""

import contextlib
import math
import warnings
import zlib
from functools import cache
from pathlib import Path
from typing import IO, Any, Literal

import h5py
import numpy as np
import scipy.io
from numpy.typing import NDArray

from nas1d.bench.data.arrays import require_within_limit
from nas1d.bench.data.readers.array_files.hdf5 import ELSEWHERE, is_stored_here, opened, walk
from nas1d.bench.data.readers.array_files.variable import Contents, Variable
from nas1d.strategies.core.errors import InputError

ByteOrder = Literal["little", "big"]

MAX_UNPACKED_BYTES = 4 * 10**9

_OBJECT = "is a MATLAB object, which is never loaded (convert it with table2array, cellstr or double)"
_NOT_PLAIN = "is neither a full array of real numbers nor a list of texts"
_HEADER_BYTES = 128
# The types of a file's elements, and the classes of its arrays.
_MATRIX, _COMPRESSED = 14, 15
_VALUE_TYPES = frozenset([*range(1, 8), 9, 12, 13, 16, 17, 18])
_CHARACTERS, _SPARSE, _NUMBERS = 4, 5, range(6, 16)
_COMPLEX_FLAG = 0x800
_PIECE_BYTES = 2**14
_MAX_CELLS = 10**6
_MAX_TEXT_LENGTH = 10**4
_NUMBER_CLASSES = ("double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))


def matlab_contents(path: Path) -> Contents:
    """Return the file's variables, and the fields of its structures."""
    contents = Contents()
    if h5py.is_hdf5(path):
        with opened(path) as file:
            _add_stored(contents, file, path)
        return contents
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            _check_contents(file)
            loaded = scipy.io.loadmat(file)
    except InputError:
        raise
    except Exception as error:  # the library raises every kind
        raise InputError(
            f"the MATLAB file is damaged or cut short ({str(error)[:120]}); save or copy it again"
        ) from error
    for name, value in loaded.items():
        if not name.startswith("__"):
            _add_loaded(contents, name, value)
    return contents


def _check_contents(file: IO[bytes]) -> None:
    """Refuse a file that is damaged, or would unpack to too much. A structure's shape does not tell its size."""
    # The listing fails on a file that holds an object.
    with contextlib.suppress(TypeError):
        for _, shape, kind in scipy.io.whosmat(file):
            if kind != "sparse":
                require_within_limit(shape, "split the file into smaller ones")
    size = file.seek(0, 2)
    if scipy.io.matlab.matfile_version(file)[0] == 1:
        file.seek(_HEADER_BYTES - 2)
        order: ByteOrder = "little" if file.read(2) == b"IM" else "big"
        size = 0
        while size <= MAX_UNPACKED_BYTES and (tag := file.read(8)):
            kind, length = int.from_bytes(tag[:4], order), int.from_bytes(tag[4:], order)
            end = file.tell() + length
            if kind == _MATRIX:
                _check_matrix(file, end, order)
            size += _unpacked_size(file, length) if kind == _COMPRESSED else length
            file.seek(end)
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; split it, or save it with -v7.3")
    file.seek(0)


def _check_matrix(file: IO[bytes], end: int, order: ByteOrder) -> None:
    """Check the types of an array's parts, since SciPy crashes at a wrong one. A packed array has a checksum."""
    kinds, flags = list[int](), 0
    while file.tell() < end:
        start = file.tell() + 8
        kind, length, first = (int.from_bytes(file.read(4), order) for _ in range(3))
        if kind >> 16:  # a small part lies within its tag
            kind, length = kind & 0xFFFF, 0
        if kind not in (*_VALUE_TYPES, _MATRIX) or start + length > end:
            raise ValueError("an array has a part of no known type")
        flags = flags if kinds else first
        kinds.append(kind)
        if kind == _MATRIX:
            file.seek(start)
            _check_matrix(file, start + length, order)
        file.seek(start + length + -length % 8)
    # Its flags, its shape and its name come before its values.
    parts = {_CHARACTERS: 4, _SPARSE: 6, **dict.fromkeys(_NUMBERS, 4)}.get(flags & 0xFF)
    if parts and (_MATRIX in kinds or len(kinds) != parts + bool(flags & _COMPLEX_FLAG)):
        raise ValueError("an array lacks its values")


def _unpacked_size(file: IO[bytes], length: int) -> int:
    unpacker, size = zlib.decompressobj(), 0
    while size <= MAX_UNPACKED_BYTES and (piece := file.read(min(length, _PIECE_BYTES))):
        size += len(unpacker.decompress(piece))
        length -= len(piece)
    return size


def _add_loaded(contents: Contents, name: str, value: Any) -> None:
    """Add what SciPy has loaded. It gives each kind of object as a subclass of the array."""
    if type(value) is not np.ndarray:
        # SciPy does not tell the name of an object of the newer kind.
        title = "a variable" if name == "None" else name
        contents.unread[title] = _OBJECT if isinstance(value, np.ndarray) else _NOT_PLAIN
    elif value.dtype.names and value.size == 1:
        for part in value.dtype.names:
            _add_loaded(contents, f"{name}/{part}", value.flat[0][part])
    elif value.dtype.kind in "biuf":
        contents.variables[name] = Variable.of(value.squeeze())
    elif value.dtype.kind == "U":
        contents.variables[name] = Variable.of(np.strings.rstrip(value).squeeze())
    elif value.dtype.kind == "O" and all(map(_is_one_text, value.flat)):
        texts = ["".join(cell.flat) for cell in value.flat]
        contents.variables[name] = Variable.of(np.array(texts, str).reshape(value.shape).squeeze())
    else:
        contents.unread[name] = _NOT_PLAIN


def _is_one_text(cell: Any) -> bool:
    return type(cell) is np.ndarray and (not cell.size or (cell.dtype.kind == "U" and cell.size == 1))


def _add_stored(contents: Contents, file: h5py.File, path: Path) -> None:
    """Add the variables of version 7.3, which stores each array with its axes reversed."""
    for name, item in walk(file, hidden=("#refs#", "#subsystem#")):
        if not name or any(name.startswith(f"{other}/") for other in contents.unread):
            continue
        kind = "" if item is None else _class_of(item)
        if item is None:
            contents.unread[name] = ELSEWHERE
        elif kind not in (*_NUMBER_CLASSES, "struct", "cell", "char", ""):
            contents.unread[name] = _OBJECT
        elif isinstance(item, h5py.Group) and kind == "struct":
            continue
        elif not isinstance(item, h5py.Dataset) or "MATLAB_empty" in item.attrs:
            contents.unread[name] = _NOT_PLAIN
        elif kind in _NUMBER_CLASSES and item.dtype.kind in "biuf":
            contents.variables[name] = _stored_numbers(path, name, item.shape)
        elif (texts := _stored_texts(item)) is not None:
            contents.variables[name] = Variable.of(texts.squeeze())
        else:
            contents.unread[name] = _NOT_PLAIN


def _class_of(item: Any) -> str:
    name = item.attrs.get("MATLAB_class", "")
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def _stored_numbers(path: Path, name: str, stored_shape: tuple[int, ...]) -> Variable:
    # MATLAB spreads each row over all of the file's chunks, so reading one takes as long as reading them all.
    @cache
    def whole() -> NDArray[Any]:
        require_within_limit(stored_shape[::-1], "split the file into smaller ones")
        with opened(path) as file:
            return np.asarray(file[name][()].T.squeeze())

    shape = tuple(side for side in reversed(stored_shape) if side != 1)
    return Variable(shape, is_text=False, load=lambda index: whole()[index])


def _stored_texts(dataset: h5py.Dataset) -> NDArray[np.str_] | None:
    """Return the texts of an array of characters or of a cell array, or None if it holds anything else."""
    if _class_of(dataset) == "char":
        return _stored_characters(dataset, max_texts=_MAX_CELLS)
    if _class_of(dataset) != "cell" or dataset.size > _MAX_CELLS:
        return None
    references, texts = dataset[()].T, []
    for reference in references.flat:
        cell = _stored_characters(dataset.file[reference], max_texts=1)
        if cell is None:
            return None
        texts.append(cell[0])
    return np.array(texts, str).reshape(references.shape)


def _stored_characters(item: Any, max_texts: int) -> NDArray[np.str_] | None:
    if not isinstance(item, h5py.Dataset) or not is_stored_here(item):
        return None
    if "MATLAB_empty" in item.attrs:
        return np.array([""])
    if _class_of(item) != "char" or item.ndim != 2 or item.shape[1] > max_texts:
        return None
    if math.prod(item.shape) > max(_MAX_TEXT_LENGTH, 100 * max_texts):
        return None
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace").rstrip() for row in item[()].T], str)
