"""Finds a table's samples among its columns: by numbered names, or else by how the columns' values look."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nas1d.bench.data.readers.sheet import Header, Sheet
from nas1d.strategies.errors import InputError

# A hyphen after a letter joins; elsewhere it is a minus sign.
_NUMBER = re.compile(r"(?:(?<![^\W_])-)?\d+(?:[.,]\d+)?(?:e[-+]\d+)?", re.ASCII)
_MIDDLE_COLUMNS = 9


def numbered_channels(header: Header, columns: Sequence[int]) -> dict[str, list[int]]:
    """The longest runs of names that differ only by a number, in that number's order: I_0, I_1... and II_0, II_1..."""
    runs = max((_runs(header, columns, which) for which in (-1, 0)), key=_longest)
    longest = _longest(runs)
    for stem, run in runs.items():
        if 10 <= len(run) < longest < 2 * len(run):
            raise InputError(
                f"the columns named {stem}... are {len(run):,}, and another channel's are {longest:,}; "
                f"give each channel the same columns, or pass over these with --ignore '{stem}*'"
            )
    return {stem: run for stem, run in runs.items() if len(run) == longest > 1}


def _longest(runs: dict[str, list[int]]) -> int:
    return max(map(len, runs.values()), default=0)


def _runs(header: Header, columns: Sequence[int], which: int) -> dict[str, list[int]]:
    runs, spellings = defaultdict(list), dict[str, str]()
    for column in columns:
        name = header.name(column)
        if numbers := list(_NUMBER.finditer(name.lower())):
            time = numbers[which]
            stem = (name[: time.start()] + name[time.end() :]).strip(" _-.")
            runs[spellings.setdefault(stem.casefold(), stem)].append((float(time[0].replace(",", ".")), column))
    for stem, run in runs.items():
        if len(dict(run)) < len(run):
            raise InputError(f"some of the columns named {stem}... have the same number; give each its own name")
    return {stem: [column for _, column in sorted(run)] for stem, run in runs.items()}


def odd_edges(sheet: Sheet, columns: Sequence[int]) -> dict[int, bool]:
    """The columns at either end that do not look like samples, and for each whether its values all differ."""
    some = np.unique(np.linspace(len(columns) // 4, len(columns) // 2, _MIDDLE_COLUMNS).astype(int))
    usual = [values[~np.isnan(values)] for at in some if (values := sheet.numbers(columns[at])) is not None]
    fractional = bool(2 * sum(bool((values % 1).any()) for values in usual if np.isfinite(values).all()) > len(usual))
    variety = float(np.median([len(np.unique(values)) / max(1, len(values)) for values in usual] or [1]))
    odd: dict[int, bool] = {}
    for run in (columns, columns[::-1]):
        for column in run[: len(columns) // 2]:
            if (unique := _oddity(sheet, column, fractional, variety)) is None:
                break
            odd[column] = unique
    return odd


def _oddity(sheet: Sheet, column: int, fractional: bool, variety: float) -> bool | None:
    """None for a column like the samples; else whether its values all differ, as an index's do."""
    if (values := sheet.numbers(column)) is None:
        return len(set(sheet.texts(column))) == len(sheet.frame)
    known = values[np.isfinite(values)]
    distinct = len(np.unique(known))
    # Padding is constant or mostly missing.
    if distinct < 2 or 2 * len(known) < len(values) or (known % 1).any():
        return None
    if distinct == len(values):
        return True if fractional or variety < 0.9 or (np.diff(known) > 0).all() else None
    return False if fractional or 2 * distinct < variety * len(known) else None
