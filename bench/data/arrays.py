"""Names the kinds of array that hold data, and limits how large they may be."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.strategies.core.errors import InputError

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Texts = NDArray[np.str_]
Mask = NDArray[np.bool_]
Targets = NDArray[Any]  # labels as a task encodes them, such as class indices or float64 values

MAX_VALUES = 10**9
VALUES_AT_ONCE = 2**20
_MAX_THREADS = 4


def require_within_limit(shape: Sequence[int], remedy: str = "use fewer or shorter rows") -> None:
    """Refuse an array of this shape if it would have too many values."""
    if math.prod(shape) > MAX_VALUES:
        size = " x ".join(f"{side:,}" for side in shape)
        raise InputError(f"it comes to {size} values, and the limit is {MAX_VALUES:,}; {remedy}")


def digest(content: bytes | memoryview) -> int:
    """Return a 64-bit hash of the content."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def in_pieces(items: Indices, values_each: int) -> list[Indices]:
    """Divide rows, or other items of so many values each, into pieces whose copies take little memory."""
    return np.array_split(items, max(1, min(len(items), len(items) * values_each // VALUES_AT_ONCE)))


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Give threads for passes over large arrays, which NumPy and hashlib make without Python's lock."""
    threads = ThreadPoolExecutor(min(_MAX_THREADS, len(os.sched_getaffinity(0))))
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)
