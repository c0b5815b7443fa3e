"""Finds the signals among the arrays of a MATLAB or HDF5 file, and tells one record from a stack of several."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from nas1d.bench.data.ecg.leads import is_ecg
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.array_files.variable import Variable
from nas1d.bench.data.readers.rates import RATE_NAME, TIME_NAME
from nas1d.strategies.core.errors import InputError

KEY_NAME = f"{names.RECORD}|{names.ID}"

_SIGNAL_NAME = r"(e[ck]g)?(signals?|sig|data|tracings?|waveforms?|vals?|samples)|e[ck]gs?"
_LEADS_NAME = r"(leads?|channels?|ch|sig|signal)(names?|labels?)|leads?|channels?"
_ROW_NAME = f"{names.LABEL}|{names.SUBJECT}|{names.GROUP}|{KEY_NAME}"
_NEVER_SIGNAL = f"{_ROW_NAME}|{RATE_NAME}|{TIME_NAME}|{names.SPLIT}|lengths|features"
_MAX_UNNAMED_LEADS = 16
_MIN_SAMPLES = 16


class NoSignalError(InputError):
    """Says that a file, which is not damaged, holds no signal."""


@dataclass(frozen=True)
class ArrayFile:
    """Holds a file's arrays by name, and works out what each is."""

    variables: dict[str, Variable]
    unread: dict[str, str]  # why each of the others is not read

    def named(self, pattern: str) -> list[str]:
        """Return the names that fit a pattern."""
        return [name for name in self.variables if names.is_named(name, pattern)]

    @property
    def listing(self) -> str:
        """Return what the file holds, for a message."""
        shapes = (f"{name!r} ({' x '.join(map(str, array.shape)) or 1})" for name, array in self.variables.items())
        reasons = [f"{name!r} {reason}" for name, reason in self.unread.items()]
        return "; ".join([f"it holds {names.listed(shapes, 12) or 'no array that can be read'}", *reasons[:3]])

    @cached_property
    def signals(self) -> list[str]:
        """Return the name of the array of signals, or those of a record's channels where each has its own."""
        numbers = {name: array for name, array in self.variables.items() if not array.is_text and array.size > 1}
        sizes = {name: array.size for name, array in numbers.items() if not names.is_named(name, _NEVER_SIGNAL)}
        large = [name for name, size in sizes.items() if size >= _MIN_SAMPLES and 2 * size > max(sizes.values())]
        usual = [name for name in sizes if names.bare(name) == "x"]
        usual = usual or [name for name in large if names.is_named(name, _SIGNAL_NAME)]
        chosen = usual or large
        if not chosen:
            raise NoSignalError(f"it has no array of signals; {self.listing}")
        if all(numbers[name].is_vector and sizes[name] == sizes[chosen[0]] for name in chosen):
            # Beside x and z, y is an axis.
            axes = self.named("y") if self.named("x") and self.named("z") else []
            beside = [name for name in numbers if name in sizes or name in axes]
            return [name for name in beside if numbers[name].shape == numbers[chosen[0]].shape]
        if len(chosen) > 1:
            raise InputError(f"several arrays could be its signals; stack them in one, named x; {self.listing}")
        return chosen

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the shape of the array of signals."""
        return self.variables[self.signals[0]].shape

    @cached_property
    def lead_array(self) -> str | None:
        """Return the name of the array that names the leads, if there is one."""
        for name in self.named(f"{_LEADS_NAME}|labels?"):
            array = self.variables[name]
            if not array.is_text or not array.is_vector:
                continue
            if names.is_named(name, _LEADS_NAME):
                return name
            # EDF's readers call the leads' names labels. A class may be named V too, but it comes again.
            texts = array.read().ravel().tolist() if array.size <= _MAX_UNNAMED_LEADS else []
            if len(set(texts)) == len(texts) < 2 * sum(map(is_ecg, texts)):
                return name
        return None

    @cached_property
    def leads(self) -> list[str]:
        """Return the leads' names, if the file gives them."""
        texts = self.variables[self.lead_array].read().ravel().tolist() if self.lead_array else []
        return re.split(r"\s*[,;]\s*", texts[0]) if len(texts) == 1 else texts

    def row_axis(self, label: str | None = None) -> int | None:
        """Return the axis along which the signals hold several records, or None if they are one record.

        `label` is the array that the user names as the labels.
        """
        shape = self.shape
        if len(shape) > 3:
            raise InputError(f"its signals have over three axes; save them as rows x length x channels; {self.listing}")
        if self.variables[self.signals[0]].is_vector:
            return None
        asked = self.named(re.escape(names.bare(label))) if label else []
        for name in asked or self.named(_ROW_NAME):
            sides = self.variables[name].shape
            axes = [axis for axis, side in enumerate(shape) if side in sides[:1] and name != self.lead_array]
            # A record may have a label for each of its samples.
            if axes and (asked or len(shape) == 3 or shape[1 - axes[0]] > _MAX_UNNAMED_LEADS):
                return axes[0]
        has_few_leads = min(shape) <= _MAX_UNNAMED_LEADS or 1 < len(self.leads) == min(shape)
        return None if len(shape) == 2 and has_few_leads else 0


def open_array_file(path: Path) -> ArrayFile:
    """Return a file's arrays. The last file is remembered, since each of its records asks for it."""
    status = path.stat()
    return _opened(path.absolute(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def forget_array_file() -> None:
    """Free the arrays of the file that is remembered."""
    _opened.cache_clear()


@lru_cache(1)
def _opened(path: Path, state: tuple[int, ...]) -> ArrayFile:
    # These libraries load slowly, and most commands need neither.
    from nas1d.bench.data.readers.array_files.hdf5 import hdf5_contents
    from nas1d.bench.data.readers.array_files.matlab import matlab_contents

    with path.open("rb") as file:
        head = file.read(6)
    is_matlab = head == b"MATLAB" or (path.suffix.lower() == ".mat" and not head.startswith(b"\x89HDF"))
    contents = matlab_contents(path) if is_matlab else hdf5_contents(path)
    # An array goes by the last part of its path, unless another has the same.
    short = {name: name.rpartition("/")[2] for name in contents.variables}
    counts = Counter(short.values())
    variables = {short[name] if counts[short[name]] == 1 else name: array for name, array in contents.variables.items()}
    return ArrayFile(variables, contents.unread)
