"""Reads a NumPy `.npz` file."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from nas1d.strategies.errors import InputError

MOST_VALUES = 10**9
_NAMES = ("x", "y", "groups", "records", "split")
# Ignoring one of these would put a subject on both sides of the split.
_GROUP_NAMES = (
    "group",
    "subject",
    "subjects",
    "subject_id",
    "subject_ids",
    "patient",
    "patients",
    "patient_id",
    "patient_ids",
)


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays that we know, by our names for them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: _read_array(archive, member) for name, member in _members(archive).items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"not a whole .npz file ({error}); save it again with numpy.savez") from error


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    given = {member: member.removesuffix(".npy").strip().lower() for member in archive.namelist()}
    synonyms = {"record": "records"} | ({} if "groups" in given.values() else dict.fromkeys(_GROUP_NAMES, "groups"))
    members: dict[str, str] = {}
    for member, spelling in given.items():
        name = synonyms.get(spelling, spelling)
        if name in members:
            raise InputError(f"both {_title(members[name])} and {_title(member)} could be {name}; keep one")
        if name in _NAMES:
            members[name] = member
    if not {"x", "y"} <= members.keys():
        found = ", ".join(map(_title, given)) or "nothing"
        raise InputError(f"it must hold the arrays x and y, as numpy.savez(file, x=..., y=...) saves; it holds {found}")
    return members


def _title(member: str) -> str:
    return repr(member.removesuffix(".npy"))


def _read_array(archive: zipfile.ZipFile, member: str) -> NDArray[Any]:
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{_title(member)} holds Python objects, which are unsafe to load; save text with "
                "numpy.array(values, dtype=str), and pad or cut signals to one length"
            )
        if math.prod(shape) * max(1, dtype.itemsize // 8) > MOST_VALUES:
            raise InputError(f"{_title(member)} has the shape {shape}; the limit is {MOST_VALUES:,} values")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
