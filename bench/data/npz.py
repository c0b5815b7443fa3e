"""Reads a NumPy `.npz` file."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from nas1d.strategies.errors import InputError

MOST_VALUES = 10**9
_SPELLINGS = {
    "x": r"x",
    "y": r"y",
    "groups": r"groups?",
    "records": r"(record|recording)s?(ids?)?",
    "split": r"splits?",
}
# Passing over one of these would put a subject on both sides of the split.
_SUBJECT = r"(group|subj|subject|pat|patient|participant|person)s?(ids?|no|num|numbers?)?|[ps]?ids?"


def read_npz(path: Path) -> tuple[dict[str, NDArray[Any]], tuple[str, ...]]:
    """The arrays that we know, by our names for them, and the names of the others."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive)
            others = tuple(_title(member) for member in archive.namelist() if member not in members.values())
            return {name: _read_array(archive, member) for name, member in members.items()}, others
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError) as error:
        raise InputError(f"not a whole .npz file ({error}); save it again with numpy.savez") from error


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    given = {member: re.sub(r"[\s_-]", "", member.removesuffix(".npy").lower()) for member in archive.namelist()}

    def matching(pattern: str) -> list[str]:
        return [member for member, spelling in given.items() if re.fullmatch(pattern, spelling)]

    if parts := matching(r"x(train|val|valid|test)|(train|val|valid|test)x"):
        raise InputError(
            f"it holds {_title(parts[0])}; join the parts into x and y, and add an array split "
            "that says train, validation or test for each row"
        )
    members: dict[str, str] = {}
    for name, pattern in _SPELLINGS.items():
        found = matching(pattern) or (matching(_SUBJECT) if name == "groups" else [])
        if len(found) > 1:
            raise InputError(f"both {_title(found[0])} and {_title(found[1])} could be {name}; keep one")
        if found:
            members[name] = found[0]
    if not {"x", "y"} <= members.keys():
        raise InputError(
            "it must hold the arrays x and y, as numpy.savez(file, x=..., y=...) saves; "
            f"it holds {', '.join(map(_title, given)) or 'nothing'}"
        )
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
