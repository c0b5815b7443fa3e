"""Finds the sampling rate in a table."""

from collections.abc import Mapping, Sequence

from nas1d.bench.data.readers.names import is_named
from nas1d.bench.data.readers.rates import (
    RATE_NAME,
    TIME_NAME,
    rate_of_names,
    rate_of_time_rows,
    rate_of_titles,
    rate_of_values,
)
from nas1d.bench.data.readers.tabular.sheet import Sheet
from nas1d.bench.data.signals import Signals


def rate_columns(sheet: Sheet, label: int | None) -> dict[int, float]:
    """Return the columns that state the rate, each with its rate."""
    rates = {}
    for column in sheet.header.named(RATE_NAME):
        values = sheet.numbers(column)
        if column == label or values is None:
            continue
        if rate := rate_of_values(sheet.header.name(column), values):
            rates[column] = rate
    return rates


def table_rate(
    sheet: Sheet, stated: Mapping[int, float], channels: Mapping[str, Sequence[int]], x: Signals
) -> float | None:
    """Return the rate in a column of rates, a channel of times, the samples' names or a title, in that order."""
    if stated:
        return next(iter(stated.values()))
    times = [(index, name) for index, name in enumerate(channels) if is_named(name, TIME_NAME)]
    if times and len(channels) > 1:
        index, name = times[0]
        if rate := rate_of_time_rows(name, [x.row(row)[:, index] for row in range(len(x))]):
            return rate
    first_channel = next(iter(channels.values()))
    return rate_of_names([sheet.header.name(column) for column in first_channel]) or rate_of_titles(sheet.titles)
