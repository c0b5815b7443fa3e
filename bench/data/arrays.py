"""The kinds of array that hold data, and how large they may be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.strategies.errors import InputError

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Texts = NDArray[np.str_]
Mask = NDArray[np.bool_]
Targets = NDArray[Any]  # class indices, or the float64 values of a regression

MOST_VALUES = 10**9


def require_within_limit(shape: Sequence[int], remedy: str = "use fewer or shorter rows") -> None:
    if math.prod(shape) > MOST_VALUES:
        size = " x ".join(f"{side:,}" for side in shape)
        raise InputError(f"it comes to {size} values, and the limit is {MOST_VALUES:,}; {remedy}")
