"""Turns named columns into side features. A column holds numbers, or two texts such as F and M."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.features import coded_name, column_of, feature_places, missing_features
from nas1d.bench.data.readers.names import ERROR_CELLS, MISSING_KEY, listed, loose, visible
from nas1d.bench.data.readers.tabular.sheet import Header, Sheet, parse_numbers
from nas1d.strategies.core.errors import InputError

NamedFeatures = tuple[Floats, tuple[str, ...]]

_GAPS = sorted({*MISSING_KEY} - {*ERROR_CELLS})


def feature_columns(header: Header, wanted: Sequence[str]) -> list[int]:
    """Return the columns that --features, or a model's names, mean. A name may have * as a wildcard."""
    if wanted and not header.names:
        raise missing_features(wanted, held="it has no header")
    columns = []
    for text in wanted:
        title = text if header.matching(text) else column_of(text)
        if not header.matching(title):
            raise missing_features([text], header.held)
        columns += header.matching(title) if "*" in title else [header.find(title)]
    return list(dict.fromkeys(columns))


def sheet_features(sheet: Sheet, columns: Sequence[int]) -> tuple[Floats | None, tuple[str, ...]]:
    """Return these columns of a table as features, with their names."""

    def encoded(column: int) -> tuple[Floats, str]:
        series = sheet.frame[str(column)]
        cells = series.to_numpy() if series.dtype.is_float() else np.array(sheet.texts(column))
        name = sheet.header.name(column)
        return _encoded(name, cells, sheet.decimal_comma, lambda row, problem: sheet.cell_error(row, column, problem))

    return _stacked(list(map(encoded, columns))) if columns else (None, ())


def features_of_columns(columns: Mapping[str, ArrayLike], decimal_comma: bool = False) -> NamedFeatures:
    """Return named columns of numbers or texts as rows x k features, with their names."""
    arrays = {name: np.asarray(cells) for name, cells in columns.items()}
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise InputError(f"each of the features ({listed(arrays)}) must have one value for each row")
    return _stacked(
        [_encoded(name, cells, decimal_comma, partial(_error_in_array, name)) for name, cells in arrays.items()]
    )


def features_of_any(features: Any, wanted: Sequence[str] = ()) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Return what a caller gave as features, with any names: an array, a data frame, or a dict of columns.

    If some are `wanted`, the other columns may hold anything.
    """
    if isinstance(features, Mapping) or hasattr(features, "columns"):
        keys = list(features if isinstance(features, Mapping) else features.columns)
        titles = list(map(str, keys))
        places = feature_places(titles, wanted) if wanted else range(len(keys))
        return features_of_columns({titles[place]: features[keys[place]] for place in places})
    try:
        array = np.asarray(features)
        return array.astype(np.float64) if array.dtype.hasobject else array, ()
    except (TypeError, ValueError) as error:
        raise InputError("features must be rows x k numbers, a data frame, or a dict of columns") from error


def _error_in_array(name: str, row: int, problem: str) -> InputError:
    return InputError(f"the feature {name!r}, row {row} (counting from 0): {problem}")


def _stacked(encoded: Sequence[tuple[Floats, str]]) -> NamedFeatures:
    return np.stack([values for values, _ in encoded], axis=1), tuple(name for _, name in encoded)


def _encoded(
    name: str, cells: NDArray[Any], decimal_comma: bool, make_error: Callable[[int, str], InputError]
) -> tuple[Floats, str]:
    """Return a column's numbers and its name, which has the coding if the column holds texts."""
    if cells.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return cells.astype(np.float32), name
    if cells.dtype.hasobject:
        cells = np.array(["" if cell is None else str(cell) for cell in cells], str)
    distinct, of_row = np.unique(cells.astype(str), return_inverse=True)
    texts = list(map(visible, distinct.tolist()))
    spelled = pl.Series(texts, dtype=pl.String).str.to_lowercase()
    spelled = spelled.replace({"false": "0", "true": "1", **dict.fromkeys(_GAPS, "")})
    numbers, not_numbers = (series.to_numpy() for series in parse_numbers(spelled, decimal_comma))
    is_invalid = np.isinf(numbers) | spelled.is_in(ERROR_CELLS).to_numpy()
    if not np.isnan(numbers).all():
        is_invalid |= not_numbers
    if is_invalid.any():
        row = int(is_invalid[of_row].argmax())
        problem = f"{texts[of_row[row]][:40]!r} is not a finite number; correct it, or leave it empty as a gap"
        raise make_error(row, problem)
    if not not_numbers.any():
        return numbers[of_row], name
    spellings = {loose(text): text for text, is_text in zip(texts, not_numbers, strict=True) if is_text}
    kinds = sorted(spellings)
    if len(kinds) > 2:
        raise InputError(
            f"the feature {name!r} holds {listed(repr(spellings[kind][:40]) for kind in kinds)}; a feature holds "
            "numbers or two texts, with empty cells as gaps. For more texts, make a column of 0 and 1 for each"
        )
    codes = [kinds.index(loose(text)) if loose(text) in spellings else np.nan for text in texts]
    return np.array(codes, np.float32)[of_row], coded_name(name, [spellings[kind] for kind in kinds])
