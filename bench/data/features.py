"""Checks side features, which are numbers beside a row's signal, and matches them by name.

A feature that was one of two texts keeps its coding in its name, as in `sex (F=0, M=1)`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.readers.names import bare, listed, loose, visible
from nas1d.strategies.core.errors import InputError

MAX_FEATURES = 1_000
_USUAL_QUANTILES = (0.01, 0.99)
_USUAL_MARGIN = 0.25  # of the usual range's width
_CODED_NAME = re.compile(r"(.+?) \((.+?)=0(?:, (.+)=1)?\)", re.DOTALL)


def coded_name(column: str, texts: Sequence[str]) -> str:
    """Return the name of a feature whose 0 and 1 stand for these texts."""
    return f"{column} ({', '.join(f'{text}={code}' for code, text in enumerate(texts))})"


def column_of(name: str) -> str:
    """Return a feature's name without its coding."""
    coded = _CODED_NAME.fullmatch(name)
    return coded[1] if coded else name


def numbered_names(count: int) -> tuple[str, ...]:
    """Return the names of features that were given none."""
    return tuple(f"feature_{number}" for number in range(1, count + 1))


def checked_features(features: NDArray[Any], names: Sequence[str], rows: int) -> tuple[Floats, tuple[str, ...]]:
    """Return the features as rows x k with NaN for gaps, and their names."""
    if features.ndim not in (1, 2) or len(features) != rows or features.size == 0:
        raise InputError(f"features must be rows x k, for the {rows:,} rows of x; its shape is {features.shape}")
    if features.dtype.kind not in "biuf":
        raise InputError(f"features must hold real numbers, with NaN for a gap, not {features.dtype}")
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(features.reshape(rows, -1), np.float32)
    count = values.shape[1]
    if count > MAX_FEATURES:
        raise InputError(f"there are {count:,} features, and the limit is {MAX_FEATURES:,}; give fewer")
    names = tuple(names) or numbered_names(count)
    if len(names) != count or not all(map(visible, names)):
        raise InputError(f"feature_names must name each of the {count:,} features; it has {listed(map(repr, names))}")
    [(commonest, times)] = Counter(_spelling(name) for name in names).most_common(1)
    if times > 1:
        raise InputError(f"two features are named {commonest!r}; give each a name of its own")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"the feature {names[column]!r} is infinite or too large in row {row} (counting from 0); "
            "correct it, or make it NaN as a gap"
        )
    return values, names


def find_feature(names: Sequence[str], wanted: str) -> int | None:
    """Return a feature's place among the names. Punctuation counts only where two names differ by nothing else."""
    for spell in (_spelling, lambda name: bare(column_of(name))):
        spelled = spell(wanted)
        matches = [index for index, name in enumerate(names) if spell(name) == spelled]
        if len(matches) == 1:
            return matches[0]
    return None


def feature_places(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the place of each wanted feature among the names, or raise `InputError`."""
    places = [find_feature(names, name) for name in wanted]
    # Of two names that differ only by punctuation, a column can stand only for the one that it spells.
    lacking = [
        name
        for name, place in zip(wanted, places, strict=True)
        if place is None or (places.count(place) > 1 and _spelling(name) != _spelling(names[place]))
    ]
    if lacking:
        raise missing_features(lacking, held=f"it has {listed(map(repr, names), 12) or 'signals only'}")
    return [place for place in places if place is not None]


def matched_features(features: Floats, names: Sequence[str], wanted: Sequence[str]) -> Floats:
    """Return the wanted features, in that order and with that coding."""
    places = feature_places(names, wanted)
    columns = [_recoded(features[:, place], names[place], name) for place, name in zip(places, wanted, strict=True)]
    return np.stack(columns, axis=1)


def missing_features(lacking: Sequence[str], held: str) -> InputError:
    """Return the error for data that lacks these features. `held` says what it has instead."""
    columns = listed((repr(column_of(name)) for name in lacking), 12)
    noun = "feature" if len(lacking) == 1 else "features"
    return InputError(f"it lacks the {noun} {columns}; {held}. Features are matched by name, and may have gaps")


def usual_ranges(features: Floats) -> list[list[float]]:
    """Return for each feature the range that holds nearly all its known values."""
    known = (column[~np.isnan(column)] for column in features.T)
    return [
        np.quantile(values, _USUAL_QUANTILES, method="nearest").tolist() if len(values) else [0.0, 0.0]
        for values in known
    ]


def unusual_features(features: Floats, names: Sequence[str], ranges: Sequence[Sequence[float]]) -> Iterator[str]:
    """Yield a sentence for each feature that has no value, or whose values mostly lie far outside its usual range."""
    for name, column, (low, high) in zip(names, features.T, ranges, strict=True):
        known, margin = column[~np.isnan(column)].astype(np.float64), _USUAL_MARGIN * (high - low)
        if not margin:
            continue
        if not len(known):
            yield f"The feature {column_of(name)!r} has no value, so its mean in training is used."
        elif np.mean((known < low - margin) | (known > high + margin)) > 0.5:
            yield (
                f"The feature {column_of(name)!r} is about {np.median(known):.4g} here, and ran from {low:.4g} to "
                f"{high:.4g} in training. Is it in another unit?"
            )


def _spelling(name: str) -> str:
    return visible(column_of(name)).casefold()


def _texts_of(name: str) -> list[str]:
    """Return the texts that a feature's 0 and 1 stand for, or nothing if it is a number."""
    coded = _CODED_NAME.fullmatch(name)
    return [text for text in coded.groups()[1:] if text] if coded else []


def _recoded(values: Floats, name: str, wanted: str) -> Floats:
    """Return one feature's values in the coding of the `wanted` name."""
    texts, wanted_texts = _texts_of(name), _texts_of(wanted)
    if texts == wanted_texts or np.isnan(values).all():
        return values
    codes = {loose(text): code for code, text in enumerate(wanted_texts)}
    if not texts or not all(loose(text) in codes for text in texts):
        found, trained = (" and ".join(map(repr, each)) or "numbers" for each in (texts, wanted_texts))
        raise InputError(
            f"the feature {column_of(wanted)!r} holds {found}, and in training it held {trained}; "
            "write it as in training, or leave it empty as a gap"
        )
    recoded = np.full_like(values, np.nan)
    for code, text in enumerate(texts):
        recoded[values == code] = codes[loose(text)]
    return recoded
