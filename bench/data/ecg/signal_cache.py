"""Keeps the signals of a database's whole records in one file, so that its records are parsed only once."""

import contextlib
import hashlib
import json
import mmap
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.formats.suffixes import SIGNAL_SUFFIXES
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
        self._stamp = b""
        self.signals: dict[str, Floats] = {}
        self.reload()

    @property
    def is_current(self) -> bool:
        """Return whether `signals` holds the records as they are now."""
        return bool(self.signals)

    def reload(self) -> None:
        """Look at the records' files, and map the stored signals if they were made from these."""
        self._stamp = self._current_stamp()
        try:
            self.signals = self._mapped_signals()
        except (OSError, ValueError, TypeError, LookupError, AttributeError):  # it is absent or damaged
            self.signals = {}

    def save(self) -> None:
        """Store `signals`, which were read since `reload`. It raises `OSError` if the file cannot be written."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for draft in self.path.parent.glob(f"{self.path.name}.*"):  # those of a command that was killed
            with contextlib.suppress(OSError):
                draft.unlink()
        index = json.dumps({key: len(x) for key, x in self.signals.items()}).encode()
        index += b" " * (-(_STAMP_BYTES + _SIZE_BYTES + len(index)) % _ALIGNMENT)
        with atomic_write(self.path) as file:
            file.write(self._stamp + len(index).to_bytes(_SIZE_BYTES) + index)
            for x in self.signals.values():
                file.write(np.ascontiguousarray(x).data)

    def _mapped_signals(self) -> dict[str, Floats]:
        with self.path.open("rb") as file:
            if file.read(_STAMP_BYTES) != self._stamp:
                return {}
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        content.seek(_STAMP_BYTES)
        lengths = json.loads(content.read(min(len(content), int.from_bytes(content.read(_SIZE_BYTES)))))
        ends = np.cumsum(list(lengths.values()))
        samples = np.frombuffer(content, np.float32, offset=content.tell()).reshape(ends[-1], len(self._config.leads))
        return {key: samples[end - length : end] for (key, length), end in zip(lengths.items(), ends, strict=True)}

    def _current_stamp(self) -> bytes:
        headers = {entry.key: str(entry.path) for entry in self.entries}
        names = [(key, *header.rsplit(os.sep, 2)[-2:]) for key, header in headers.items()]
        digest = hashlib.sha256(repr((_LAYOUT, version(PRODUCT), self._config, names)).encode())
        for folder in sorted(set(map(os.path.dirname, headers.values()))):
            digest.update(repr(_file_states(folder or ".")).encode())
        return digest.digest()


def _file_states(folder: str) -> list[tuple[str, int, int, int]]:
    """Return the name, size and times of a folder's WFDB files. Unlike the other time, ctime cannot be set back."""
    states = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            if file.name.lower().endswith((".hea", *SIGNAL_SUFFIXES)) and file.is_file():
                status = file.stat()
                states.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return sorted(states)
