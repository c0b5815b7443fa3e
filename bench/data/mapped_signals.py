"""Keeps samples in a memory-mapped file, so that any number of processes read one copy."""

import math
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from nas1d.bench.data.arrays import VALUES_AT_ONCE, Floats, Indices
from nas1d.bench.data.shared_file import SharedFile


class MappedSamples:
    """Maps a shared file as an array of samples x channels."""

    def __init__(self, file: SharedFile, shape: tuple[int, ...]) -> None:
        self._file = file
        # The mapping is copy-on-write, since TensorFlow takes no read-only array and no process may change the file.
        self._mapping = mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_COPY)
        self.array: Floats = np.ndarray(shape, np.float32, buffer=self._mapping)
        self._subsets: WeakValueDictionary[bytes, MappedSamples] = WeakValueDictionary()
        self._subsets_lock = Lock()

    @classmethod
    def write(
        cls,
        samples: Floats,
        starts: Indices,
        lengths: Indices,
        folder: Path | None = None,
        release: Callable[[], None] = lambda: None,
    ) -> "MappedSamples":
        """Write these stretches of the samples to a file on the disk of `folder`, or in memory if that is None."""
        shape = (int(lengths.sum()), samples.shape[1])
        try:
            return cls(SharedFile.write(_pieces(samples, starts, lengths, release), folder), shape)
        except OSError as error:
            megabytes = math.ceil(math.prod(shape) * samples.itemsize / 1e6)
            where = "in memory" if folder is None else f"in {folder}"
            cause = f"a temporary copy of the signals ({megabytes:,} MB) cannot be written {where}: {error.strerror}"
            raise OSError(error.errno, cause) from error

    def release(self) -> None:
        """Let go of the pages that this process has read. They stay in the file."""
        self._mapping.madvise(mmap.MADV_DONTNEED)

    def take(self, starts: Indices, lengths: Indices) -> "MappedSamples":
        """Return a file in memory that holds only these stretches. Callers that want the same ones at once share it."""
        key = starts.tobytes()
        with self._subsets_lock:
            subset = self._subsets.get(key)
            if subset is None:
                subset = self._subsets[key] = MappedSamples.write(self.array, starts, lengths, release=self.release)
            return subset

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the file and the shape, from which another process makes its own mapping."""
        return MappedSamples, (self._file, self.array.shape)


def _pieces(samples: Floats, starts: Indices, lengths: Indices, release: Callable[[], None]) -> Iterator[memoryview]:
    """Yield the stretches without copying them, joined where they touch. Call `release` every few megabytes."""
    ends = starts + lengths
    is_apart = starts[1:] != ends[:-1]
    size, held = max(1, VALUES_AT_ONCE // samples.shape[1]), 0
    for first, end in zip(starts[np.r_[True, is_apart]].tolist(), ends[np.r_[is_apart, True]].tolist(), strict=True):
        for start in range(first, end, size):
            piece = samples[start : min(start + size, end)]
            yield piece.data
            held += len(piece)
            if held >= size:
                release()
                held = 0
    release()
