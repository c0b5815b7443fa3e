"""Keeps the signals of a database's whole records in one file, so that its records are parsed only once."""

import contextlib
import hashlib
import json
import mmap
import os
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.formats.suffixes import SIGNAL_SUFFIXES
from nas1d.bench.data.signals import Signals
from nas1d.bench.results.files import atomic_write
from nas1d.bench.results.versions import PRODUCT

if TYPE_CHECKING:
    from nas1d.bench.data.ecg.entries import RecordEntry

_LAYOUT = 1  # raise it when the file's layout, or what a record is read as, changes
_STAMP_BYTES = 32
_SIZE_BYTES = 8
_ALIGNMENT = 64


class SignalCache:
    """Stores each record's length x channels, for one folder of WFDB records.

    The file holds a stamp, the size of its index, the index (each record's length, as JSON) and the samples. The stamp
    covers the release, the config and the size and times of every record's files, so any change makes the file unused.
    """

    def __init__(
        self, cache_folder: Path, database: Path, entries: Sequence["RecordEntry"], config: PreprocessingConfig
    ) -> None:
        self.path = cache_folder / f"{hashlib.sha256(os.fsencode(database.resolve())).hexdigest()[:16]}.bin"
        self.entries = entries
        self._config = config
        self._stamp = self._current_stamp()
        self._rows: dict[str, int] = {}  # each record's row in `_signals`
        self._signals: Signals | None = None
        # A file that is absent or damaged is written anew.
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            self._map_file()

    @property
    def is_current(self) -> bool:
        """Return whether it holds the records as they are now."""
        return self._signals is not None

    def get(self, key: str) -> Floats | None:
        """Return a record's signal without copying it, or None if the record could not be read."""
        return self._signals.row(self._rows[key]) if self._signals and key in self._rows else None

    def take(self, keys: list[str]) -> Signals | None:
        """Return a copy of these records' signals, or None if it lacks one."""
        if not (self._signals and self._rows.keys() >= set(keys)):
            return None
        rows, signals = np.array([self._rows[key] for key in keys]), self._signals
        # Neighbours are copied together, which is several times as fast.
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        ends = signals.starts + signals.lengths
        samples = np.concatenate([signals.samples[signals.starts[run[0]] : ends[run[-1]]] for run in runs])
        return Signals(samples, signals.lengths[rows])

    def fill(self, read: Callable[[Sequence["RecordEntry"]], Iterable[Floats | None]]) -> None:
        """Hold the signals that `read` gives for the entries. None stands for a record that cannot be read."""
        # The stamp comes first, so that a file which changes meanwhile is read again next time.
        self._stamp = self._current_stamp()
        pieces: list[Floats] = []
        for entry, x in zip(self.entries, read(self.entries), strict=True):
            if x is not None:
                self._rows[entry.key] = len(pieces)
                pieces.append(x[None])
        if pieces:
            self._signals = Signals.join(pieces)

    def save(self) -> None:
        """Store the signals. It raises `OSError` if the file cannot be written."""
        if self._signals is None:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for draft in self.path.parent.glob(f"{self.path.name}.*"):  # those of a command that was killed
            draft.unlink(missing_ok=True)
        index = json.dumps(dict(zip(self._rows, self._signals.lengths.tolist(), strict=True))).encode()
        index += b" " * (-(_STAMP_BYTES + _SIZE_BYTES + len(index)) % _ALIGNMENT)
        with atomic_write(self.path) as file:
            file.write(self._stamp + len(index).to_bytes(_SIZE_BYTES) + index)
            file.write(self._signals.samples.data)

    def _map_file(self) -> None:
        with self.path.open("rb") as file:
            if file.read(_STAMP_BYTES) != self._stamp:
                return
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        content.seek(_STAMP_BYTES)
        index = json.loads(content.read(min(len(content), int.from_bytes(content.read(_SIZE_BYTES)))))
        lengths = np.array(list(index.values()), np.int64)
        samples = np.frombuffer(content, np.float32, offset=content.tell())
        self._signals = Signals(samples.reshape(lengths.sum(), len(self._config.leads)), lengths)
        self._rows = {key: row for row, key in enumerate(index)}

    def _current_stamp(self) -> bytes:
        headers = {entry.key: str(entry.path) for entry in self.entries}
        names = [f"{key} {header.rpartition('/')[2]}" for key, header in headers.items()]
        digest = hashlib.sha256(repr((_LAYOUT, version(PRODUCT), self._config, names)).encode())
        for folder in sorted({header.rpartition("/")[0] for header in headers.values()}):
            digest.update(repr(_file_states(folder or ".")).encode())
        return digest.digest()


def _file_states(folder: str) -> list[str]:
    """Return the name, size and times of a folder's WFDB files. Unlike the other time, ctime cannot be set back."""
    states = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            if file.name.lower().endswith((".hea", *SIGNAL_SUFFIXES)) and file.is_file():
                status = file.stat()
                states.append(f"{file.name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return sorted(states)
