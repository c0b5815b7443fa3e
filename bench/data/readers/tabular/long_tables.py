"""Recognises a table with a row for each sample, whose leads would otherwise be taken for a short signal."""

from collections.abc import Mapping, Sequence

import numpy as np

from nas1d.bench.data.readers.names import is_named, listed
from nas1d.bench.data.readers.rates import TIME_NAME
from nas1d.bench.data.readers.tabular.sheet import Sheet
from nas1d.strategies.core.errors import InputError

HOW_TO_WIDEN = (
    "each row must hold one whole signal and its label. Pivot it to columns such as I_0, I_1, ..., II_0, ..., or save "
    "rows x length x channels with numpy.savez(file, x=..., y=..., groups=...). If it is one recording, run prepare "
    "on it, or give predict its --rate"
)

_CLOCK_NAME = r"time(stamp)?(s|ms|sec|seconds)?"
_STEP_NAME = rf"{TIME_NAME}|date(time)?|(time|sample|reading|step)(id|no|nr|num|number|idx|index|step|point)?"
_VALUE_NAME = r"(values?|amplitude|voltage|signal|e[ck]g|ppg)(in)?([mu]?v)?|[mu]v"
_LEAD_NAME = r"(ecg)?(lead)?(ii|iii|av[rlf]|mlii)(in)?([mu]?v)?|(acc|accel|gyro?|mag)[xyz]|[xyz](acc|accel|axis)"
_CHANNEL_STEM = r"ch|chan|channel|lead|leadv|dim|axis|sensor|electrode"
_TIME_STEM = rf"{TIME_NAME}|date|sample"
_MAX_LEADS = 16
_MAX_CHANNELS = 130  # an EEG cap's
_MAX_CHEST_LEADS = 9  # V1 to V9; R gives longer runs of such names to any columns
_MAX_AXES = 6
_MIN_RUN = 8  # rows that a counter counts before it starts again
_MIN_ROWS, _MAX_ROWS = 50, 20_000  # by which smoothness is judged
_FAR_ROWS = 8
_MAX_TURNS = 0.55


def refuse_long_table(sheet: Sheet, columns: Sequence[int], channels: Mapping[str, Sequence[int]]) -> None:
    """Refuse a table with a row for each sample. `columns` have no role yet; `channels` are their numbered runs."""
    are_timed = any(is_named(stem, _TIME_STEM) and len(run) > _MAX_AXES for stem, run in channels.items())
    if are_timed or any(map(sheet.is_list, columns)):
        return
    if evidence := _evidence(sheet, columns, channels):
        raise InputError(
            f"{evidence}, so it seems to have a row for each sample; {HOW_TO_WIDEN}. "
            "If each row is a signal already, name its samples t0, t1, ..."
        )


def _evidence(sheet: Sheet, columns: Sequence[int], channels: Mapping[str, Sequence[int]]) -> str:
    """Return what shows that the table is long, or nothing."""
    if len(sheet.header.all_columns) <= 2:
        return "it has room for only one signal in a column"
    run = max(map(len, channels.values()), default=0)
    if run > _MAX_CHANNELS:
        return ""
    times = [column for column in sheet.header.named(_STEP_NAME) if column in columns]
    measured = [column for column in columns if column not in times and sheet.numbers(column) is not None]
    # Numbered names are those of samples, unless they are very few or number the channels.
    numbers_samples = run > _MAX_AXES and not all(
        is_named(stem, _CHANNEL_STEM) or (is_named(stem, "v") and run <= _MAX_CHEST_LEADS) for stem in channels
    )
    evidence = "" if numbers_samples else _evidence_of_columns(sheet, times, measured)
    if evidence:
        return evidence
    if (len(measured) <= _MAX_CHANNELS or times) and _runs_down_columns(sheet, measured[:_MAX_CHANNELS]):
        return "its signals run down the columns"
    return ""


def _evidence_of_columns(sheet: Sheet, times: Sequence[int], measured: Sequence[int]) -> str:
    """Look for a column of times, for the names of leads, and for a column that counts the samples."""
    header = sheet.header
    is_narrow = len(measured) <= _MAX_LEADS
    if clocks := [column for column in times if is_narrow or is_named(header.name(column), _CLOCK_NAME)]:
        return f"it has the column {header.title(clocks[0])}"
    leads = [column for column in header.named(f"{_VALUE_NAME}|{_LEAD_NAME}") if column in measured]
    if is_narrow and (leads or (header.named("x") and header.named("z"))):
        return f"it has a single column for {listed(map(header.title, leads or measured))}"
    for column in [*header.named(_STEP_NAME), *(measured if is_narrow else ())]:
        if _counts_samples(sheet, column, min_run=max(_MIN_RUN, 2 * min(len(measured), _MAX_LEADS))):
            return f"column {header.title(column)} counts up and starts again"
    return ""


def _counts_samples(sheet: Sheet, column: int, min_run: int) -> bool:
    """Return whether a column rises in even steps, and starts again after `min_run` rows or more on average."""
    values = sheet.numbers(column)
    if values is None or len(values) < 2 * min_run:
        return False
    steps = np.diff(values)
    restarts, step = np.count_nonzero(steps < 0), np.median(steps)
    is_even = step > 0 and np.mean(np.abs(steps[steps >= 0] - step) <= 0.4 * step) > 0.95
    return bool(is_even and 0 < restarts < len(values) / min_run)


def _runs_down_columns(sheet: Sheet, columns: Sequence[int]) -> bool:
    """Return whether a value is nearer to the one below it than to those beside it, or further down."""
    if len(sheet.frame) < _MIN_ROWS:
        return False
    numbers = (values[:_MAX_ROWS] for values in map(sheet.numbers, columns) if values is not None)
    # Labels and keys hardly ever change from one row to the next, and an index always does so by one step.
    varied = [values for values in numbers if np.isfinite(values).all() and len(np.unique(np.diff(values))) > _MIN_RUN]
    if len(varied) < 2:
        return False
    x = np.stack(varied, axis=1)
    x /= np.abs(x).max(axis=0)  # so that no square overflows
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    below, far_below = (np.abs(x[lag:] - x[:-lag]).mean() for lag in (1, _FAR_ROWS))
    beside = np.abs(np.diff(x, axis=1)).mean()
    # One subject's beats are alike too, but in no order: two in three are above or below both of their neighbours.
    slopes = np.sign(np.diff(x, axis=0))
    turns = np.mean(slopes[1:] != slopes[:-1], where=slopes[1:] * slopes[:-1] != 0)
    return bool(below < 0.7 * far_below and below < 0.8 * beside and turns < _MAX_TURNS)
