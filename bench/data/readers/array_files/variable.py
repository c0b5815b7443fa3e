"""Describes one array of a MATLAB or HDF5 file, which is loaded only when it is needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import require_within_limit

Index = tuple[int | slice, ...]

MAX_VARIABLES = 10_000


@dataclass(frozen=True)
class Variable:
    """Holds the shape of an array of numbers or texts, and the means to load it."""

    shape: tuple[int, ...]
    is_text: bool
    load: Callable[[Index], Any]  # it gives a part of the array, or all of it for an empty index

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Variable":
        """Return the variable for an array that is in memory."""
        return cls(values.shape, values.dtype.kind == "U", values.__getitem__)

    @property
    def size(self) -> int:
        """Return the number of its values."""
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        """Return whether all its values lie along one axis."""
        return self.size == max(self.shape, default=1)

    def read(self, index: Index = ()) -> NDArray[Any]:
        """Return the array or a part of it, unless that is too large."""
        kept = [side for axis, side in enumerate(self.shape) if axis >= len(index) or isinstance(index[axis], slice)]
        require_within_limit(kept, "split the file into smaller ones")
        return np.asarray(self.load(index))


@dataclass
class Contents:
    """Collects a file's variables by their paths, such as `ECG/data`, and says why the others are not read."""

    variables: dict[str, Variable] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)
