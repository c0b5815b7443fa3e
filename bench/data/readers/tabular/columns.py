"""Gives each column of a table its role: label, subject, record, split, feature, sample or none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nas1d.bench.data.dataset import PARTS, part_named
from nas1d.bench.data.labels.targets import FEW_LABELS, MULTILABEL, label_merges
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.lists import stack_lists
from nas1d.bench.data.readers.tabular.channels import numbered_channels, odd_edges
from nas1d.bench.data.readers.tabular.feature_columns import feature_columns, sheet_features
from nas1d.bench.data.readers.tabular.long_tables import HOW_TO_WIDEN, refuse_long_table
from nas1d.bench.data.readers.tabular.sheet import Header, Sheet
from nas1d.bench.data.readers.tabular.table_rate import rate_columns, table_rate
from nas1d.bench.data.reading import RawRows, ReadOptions, rows_where
from nas1d.bench.data.signals import Signals
from nas1d.strategies.core.errors import InputError

Channels = dict[str, list[int]]  # the columns of each channel, in the order of time

_NEVER_SAMPLES = "|".join(
    [names.LABEL, names.SUBJECT, names.PERSON_NAME, names.GROUP, names.RECORD, names.SPLIT, names.ID, names.INDEX]
)
# Programs give these names to every column alike, so a label or a key may be among them.
_MEANINGLESS_STEMS = r"|[vxc]|col|column|var|field|unnamed"
_HOW_TO_LABEL = "name it with --label: a name, a number from 1, first or last"


def sheet_rows(sheet: Sheet, reading: ReadOptions) -> RawRows:
    """Return a table's signals, with the labels, subjects, records, split and features that it gives."""
    header = sheet.header
    _refuse_totals(sheet)
    columns = feature_columns(header, reading.features)
    label = header.find(reading.label) if reading.label else None
    group = header.find(reading.group) if reading.group else None
    for role, column in (("label", label), ("subject", group)):
        if column is not None and column in columns:
            raise InputError(f"column {header.title(column)} cannot be both the {role} and a feature; leave it out")
    # A feature is never taken for a label, a key or a sample, whatever its name.
    others = [column for column in header.columns if column not in columns]
    if not others:
        raise InputError("--features leaves no column for the signals; name fewer")
    rest = replace(sheet, header=replace(header, columns=others, ignored=(*header.ignored, *columns)))
    if reading.model_length:
        rows = _unlabelled_rows(rest, reading, label, group)
    else:
        rows = _labelled_rows(rest, reading, label, group, whole_header=header)
    features, feature_names = sheet_features(sheet, columns)
    return replace(rows, features=features, feature_names=feature_names)


def _labelled_rows(
    sheet: Sheet, reading: ReadOptions, label: int | None, group: int | None, whole_header: Header
) -> RawRows:
    """Return the signals and labels. `whole_header` has the features too, which may also name subgroups."""
    header = sheet.header
    test_column = whole_header.find(reading.test_where.column) if reading.test_where else None
    if label is None:
        label = only_named(header, names.LABEL, flag="--label", taken=group)
    if group is None:
        group = _subject_column(sheet, label)
    record = next((column for column in header.named(names.RECORD) if column != label), None)
    split = None if reading.test_where else split_column(sheet)
    subgroups = {name: whole_header.find(name) for name in reading.by}
    rates = rate_columns(sheet, label)

    used = {label, group, record, split, test_column, *subgroups.values(), *rates}
    not_samples = used.union(header.named(_NEVER_SAMPLES))
    remaining = [column for column in header.columns if column not in not_samples]
    label, channels = _label_and_channels(sheet, remaining, label)
    if label == group:
        raise InputError(
            f"column {header.title(label)} cannot be both the label and the subject; give another --label or --group"
        )
    x = _signals(sheet, channels)
    y = sheet.labels(label, are_lists=reading.task == MULTILABEL)
    roles = {"Label": label, "subject": group, "record": record, "split": split}
    notes = _column_notes(header, roles, used=used.union([label], *channels.values()))
    if y.dtype.kind == "U" or len(np.unique(y)) <= FEW_LABELS:
        notes += label_merges(np.array(sheet.texts(label)), read_as=y)
    test_cells = np.array([]) if test_column is None else sheet.valid_texts(test_column)
    return RawRows(
        x=x,
        y=y,
        groups=None if group is None else sheet.keys(group, "subject"),
        records=None if record is None else sheet.keys(record, "record"),
        split=None if split is None else sheet.keys(split, "split"),
        chosen=rows_where(reading.test_where, test_cells) if reading.test_where else None,
        channels=tuple(channels) if len(channels) > 1 else (),
        label_column=header.name(label) or {header.columns[0]: "first", header.columns[-1]: "last"}.get(label),
        notes=(*sheet.notes, *notes),
        subgroups={name: np.array(sheet.texts(column)) for name, column in subgroups.items()},
        rate=table_rate(sheet, stated=rates, channels=channels, x=x),
    )


def _column_notes(header: Header, roles: dict[str, int | None], used: set[int | None]) -> list[str]:
    """Return the notes that tell the user which column has each role, and which columns are not used."""
    described = [f"{role}: column {header.title(column)}" for role, column in roles.items() if column is not None]
    notes = ["; ".join(described) + "."]
    if unused := [header.title(column) for column in header.columns if column not in used]:
        notes.append(f"Not used: {'column' if len(unused) == 1 else 'columns'} {names.listed(unused)}.")
    return notes


def _unlabelled_rows(sheet: Sheet, reading: ReadOptions, label: int | None, group: int | None) -> RawRows:
    """Return the signals without labels. A table with as many columns as the model takes has nothing but samples."""
    header = sheet.header
    rates = rate_columns(sheet, label)
    not_samples = {label, group, *rates, *header.named(_NEVER_SAMPLES)}
    remaining = [column for column in header.columns if column not in not_samples]
    channels = _named_channels(sheet, remaining) or {"": remaining}
    if not remaining:
        raise InputError("no column holds samples; each row must hold one signal's samples")
    first_channel = next(iter(channels.values()))
    if len(channels) == 1 and len(first_channel) not in (1, reading.model_length):
        odd = odd_edges(sheet, first_channel)
        channels = {"": [column for column in first_channel if column not in odd]}
    records = [sheet.keys(column, "record") for column in header.named(names.RECORD)]
    if reading.unit != "subject":
        group = None
    elif group is None:
        group = _subject_column(sheet, label=None)
    x = _signals(sheet, channels)
    return RawRows(
        x=x,
        y=None,
        groups=None if group is None else sheet.keys(group, "subject"),
        records=records[0] if records else None,
        channels=tuple(channels) if len(channels) > 1 else (),
        rate=table_rate(sheet, stated=rates, channels=channels, x=x),
    )


def _named_channels(sheet: Sheet, columns: list[int]) -> Channels:
    """Return the list columns, or else the numbered columns unless they are a small part of the numeric ones."""
    if lists := {sheet.header.name(column): [column] for column in columns if sheet.is_list(column)}:
        return lists
    channels = numbered_channels(sheet.header, columns)
    if channels:
        numbered = set[int]().union(*channels.values())
        other_numeric = sum(sheet.numbers(column) is not None for column in columns if column not in numbered)
        if 2 * len(numbered) < other_numeric:
            channels = {}
    refuse_long_table(sheet, columns, channels)
    return channels


def only_named(header: Header, pattern: str, flag: str, taken: int | None = None) -> int | None:
    """Return the column whose name fits the pattern, if any. If several do, ask for `flag`."""
    matches = [column for column in header.named(pattern) if column != taken]
    if len(matches) > 1:
        titles = names.listed(map(header.title, matches))
        raise InputError(f"the columns {titles} could each be {flag}; name one with {flag}")
    return matches[0] if matches else None


def _subject_column(sheet: Sheet, label: int | None) -> int | None:
    header = sheet.header
    for pattern in (names.SUBJECT, names.PERSON_NAME):
        column = only_named(header, pattern, flag="--group", taken=label)
        if column is not None:
            return column
    # An id that repeats is not a row's, and is likelier the subject's than a "group", which may be a study's arm.
    repeating = [column for column in header.named(names.ID) if len(set(sheet.texts(column))) < len(sheet.frame)]
    group = only_named(header, names.GROUP, flag="--group", taken=label)
    return next((column for column in repeating if column != label), group)


def split_column(sheet: Sheet) -> int | None:
    """Return the column that assigns the rows to train, validation and test, if there is one."""
    for column in sheet.header.named(names.SPLIT):
        parts = np.array(list(map(part_named, sheet.texts(column))))
        is_part = np.isin(parts, PARTS)
        if is_part.any() and len(set(parts)) > 1:
            if not is_part.all():
                raise sheet.cell_error(is_part.argmin(), column, "the split must be train, validation or test")
            return column
    return None


def _refuse_totals(sheet: Sheet) -> None:
    for column in sheet.header.all_columns:
        cells = sheet.frame[str(column)]
        last = cells[-1] if cells.dtype == pl.String else None
        if last and names.is_named(last, "(grand)?totals?|sum|mean|average") and (cells == last).sum() == 1:
            raise sheet.cell_error(-1, column, f"{last!r} marks a row of totals, not a signal; delete it")


def _label_and_channels(sheet: Sheet, columns: list[int], label: int | None) -> tuple[int, Channels]:
    """Find the channels among these columns, and the label too if it is not known yet."""
    channels = _named_channels(sheet, columns)
    if not channels:
        return _by_values(sheet, columns, label)
    candidates = []
    if label is None:
        samples = set[int]().union(*channels.values())
        candidates = [column for column in columns if column not in samples and not _is_free_text(sheet, column)]
    if len(channels) == 1 and not any(map(sheet.is_list, columns)):
        [(stem, run)] = channels.items()
        if (label is None and not candidates) or names.is_named(stem, _MEANINGLESS_STEMS):
            return _by_values(sheet, run, label, other_candidates=candidates)
    if label is None:
        label = _only_label(sheet.header, candidates)
    return label, channels


def _only_label(header: Header, candidates: list[int]) -> int:
    """Return the single candidate for the label, or ask the user to name it."""
    if not candidates:
        raise InputError(f"no column at either end looks like a label of two classes or more; {_HOW_TO_LABEL}")
    if len(candidates) > 1:
        raise InputError(
            f"columns {names.listed(map(header.title, candidates))} could each be the label; {_HOW_TO_LABEL}"
        )
    return candidates[0]


def _is_free_text(sheet: Sheet, column: int) -> bool:
    cells = sheet.frame[str(column)]
    return cells.null_count() == len(cells) or (sheet.numbers(column) is None and cells.n_unique() == len(cells))


def _by_values(
    sheet: Sheet, columns: list[int], label: int | None, other_candidates: Sequence[int] = ()
) -> tuple[int, Channels]:
    """Tell the label from the samples by the columns' values. `other_candidates` could be the label too."""
    header = sheet.header
    odd = odd_edges(sheet, columns) if columns else {}
    unexplained = sorted(column for column, is_index in odd.items() if not is_index)
    if label is None:
        label = _only_label(header, sorted([*unexplained, *other_candidates]))
        unexplained = []
    for column in unexplained:
        # A column of words can be skipped safely only if its name shows that it is no subject's key.
        if not header.name(column) or header.name(column)[-1].isdigit() or sheet.numbers(column) is not None:
            title = header.title(column)
            raise InputError(
                f"column {title} does not look like a sample; give --group {title} if it is the subject, "
                f"or else --ignore {title}"
            )
    samples = [column for column in columns if column not in odd]
    if not samples:
        raise InputError("no column holds samples; each row must hold one signal's samples and its label")
    return label, {"": samples}


def _signals(sheet: Sheet, channels: Channels) -> Signals:
    """Return the samples in the channels' columns."""
    firsts = [run[0] for run in channels.values()]
    if not sheet.is_list(firsts[0]):
        if max(map(len, channels.values())) == 1:
            title = sheet.header.title(firsts[0])
            raise InputError(f"only column {title} holds samples, so it has a row for each sample; {HOW_TO_WIDEN}")
        arrays = [sheet.samples(run) for run in channels.values()]
        return Signals.of(arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=-1))
    try:
        lists = [sheet.frame[str(column)].cast(pl.List(pl.Float32)) for column in firsts]
    except pl.exceptions.PolarsError as error:
        raise InputError("each list column must hold one channel's numbers; skip the others with --ignore") from error
    return stack_lists(lists, make_error=lambda row, channel, problem: sheet.cell_error(row, firsts[channel], problem))
