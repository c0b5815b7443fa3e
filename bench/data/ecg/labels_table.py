"""Reads a labels table, and matches its rows to record files by their keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from nas1d.bench.data.ecg.config import BMI, BMI_CLASS, RECORD_START, RecordSelection
from nas1d.bench.data.ecg.formats.suffixes import DEVICE_SUFFIXES, RECORD_FORMATS, SIGNAL_SUFFIXES
from nas1d.bench.data.ecg.metadata import MEASURES, Metadata
from nas1d.bench.data.labels.diagnosis_codes import pairs_codes
from nas1d.bench.data.readers import names
from nas1d.bench.data.readers.files import read_sheet
from nas1d.bench.data.readers.tabular.columns import only_named, split_column
from nas1d.bench.data.readers.tabular.sheet import Sheet, Wanted
from nas1d.strategies.core.errors import InputError

_SUFFIXES = (*RECORD_FORMATS, *SIGNAL_SUFFIXES, *DEVICE_SUFFIXES)


@dataclass(frozen=True)
class LabelsTable:
    """Holds what a labels table says about some records."""

    metadata: dict[str, Metadata]  # by the record's key; a record with no row is left out
    unmatched_rows: list[str]  # the keys in the table that name no file
    selection: RecordSelection  # with its columns as the table names them
    columns: tuple[str, ...]
    rows: dict[str, list[int]]  # the places in the table of each record's rows


def read_labels_table(
    table: Path,
    files: Mapping[str, Path],
    *,
    selection: RecordSelection,
    record: str | None,
    sheet_name: str | None,
    ignore: Sequence[str],
) -> LabelsTable:
    """Match a table's rows to `files`, which has each record's path by its key. `record` names the column of keys."""
    wanted = Wanted(sheet=sheet_name, header=_header_pattern(record, selection.label), ignore=tuple(ignore))
    sheet = read_sheet(table, wanted)
    header = sheet.header
    key_column = header.find(record) if record else only_named(header, names.RECORD, flag="--record")
    if key_column is None:
        key_column = header.find("id")
    return match_rows(sheet, key_column, files, selection)


def match_rows(sheet: Sheet, key_column: int, files: Mapping[str, Path], selection: RecordSelection) -> LabelsTable:
    """Match a table's rows to `files` by one of its columns."""
    header = sheet.header
    selection = _with_usual_columns(selection, sheet)
    metadata = _row_metadata(sheet, selection)
    keys, record_keys = sheet.texts(key_column), list(files)
    index = _FileIndex(list(files.values()))
    rows_of_record = {record_keys[position]: rows for position, rows in index.match(keys).items()}
    if not rows_of_record:
        raise InputError(_why_none_match(sheet, key_column, index, record_keys))
    for key, rows in rows_of_record.items():
        _refuse_conflicts(sheet, key, {row: metadata[row] for row in rows})
    matched = set[int]().union(*rows_of_record.values())
    return LabelsTable(
        metadata={key: metadata[rows[0]] for key, rows in rows_of_record.items()},
        unmatched_rows=[key or f"row {sheet.row_numbers[row]}" for row, key in enumerate(keys) if row not in matched],
        selection=selection,
        columns=tuple(map(header.name, header.columns)),
        rows=rows_of_record,
    )


def _header_pattern(record: str | None, label: str | None) -> str:
    """Return a pattern for the column names by which the table's header is recognised."""
    patterns = [names.RECORD, names.ID]
    if record:
        patterns += [names.SUBJECT, names.LABEL]
    for name in (record, label):
        if name and not re.fullmatch(r"\d+|first|last", name):
            patterns.append(re.escape(names.bare(name)))
    return "|".join(patterns)


def _row_metadata(sheet: Sheet, selection: RecordSelection) -> list[dict[str, str]]:
    """Return each row's cells in the columns that are needed. An empty cell stays, to show that its column exists."""
    header = sheet.header
    needed = set(header.named("|".join(MEASURES.values())))
    for name in (*selection.columns, BMI, BMI_CLASS, RECORD_START):
        needed.update(header.named(re.escape(names.bare(name))))
    for name, count in Counter(names.bare(header.name(column)) for column in needed).items():
        if count > 1:
            raise InputError(f"it has several columns named {name!r}; keep one")
    columns = {names.bare(header.name(column)): _cells(sheet, column) for column in sorted(needed)}
    return [{name: cells[row] for name, cells in columns.items()} for row in range(len(sheet.frame))]


def _cells(sheet: Sheet, column: int) -> list[str]:
    """Return a column's texts, with decimal points in place of decimal commas."""
    cells = sheet.texts(column)
    if not sheet.decimal_comma or pairs_codes(cells):
        return cells
    return [re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell) for cell in cells]


def _with_usual_columns(selection: RecordSelection, sheet: Sheet) -> RecordSelection:
    """Return the selection with its label, subject and split as the table names them, found by name if not given."""
    header = sheet.header
    # Where each beat or window has its own label, the table gives only what is known of whole records.
    label, group = None if selection.has_row_labels else selection.label, selection.group
    if label and header.matching(label):
        label = header.name(header.find(label))
    if group and header.matching(group):
        group = header.name(header.find(group))
    split = None if selection.test_where else split_column(sheet)
    if not label and not selection.has_row_labels:
        column = only_named(header, names.LABEL, flag="--label")
        if column is None and header.is_made_up and len(header.columns) == 2:
            column = next((other for other in header.columns if other not in header.named(names.RECORD)), None)
        if column is None:
            choices = names.listed(header.names or (), 30)
            raise InputError(f"name the label's column with --label, one of {choices}; or give --bmi")
        label = header.name(column)
    if not group:
        column = only_named(header, names.SUBJECT, flag="--group")
        if column is not None:
            group = header.name(column)
    split_name = selection.split if split is None else header.name(split)
    return replace(selection, label=label or selection.label, group=group, split=split_name)


class _FileIndex:
    """Finds files by a table's keys, which may have folders or an extension, or have lost their leading zeros."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        here = Path.cwd()
        self._folders = [(path if path.is_absolute() else here / path).parts[1:-1] for path in paths]
        self._shared_folders = len(
            list(takewhile(lambda level: len(set(level)) == 1, zip(*self._folders, strict=False)))
        )
        self._by_name = defaultdict[str, list[int]](list)
        for position, path in enumerate(paths):
            self._by_name[names.loose(path.stem)].append(position)

    def match(self, keys: list[str]) -> dict[int, list[int]]:
        """Return the rows whose keys name each file, by the file's position. A file with none is left out."""
        # Where no key's folders fit, the records' own folder was renamed, and only those inside it count.
        return self._match(keys, depth=0) or self._match(keys, depth=self._shared_folders)

    def _match(self, keys: list[str], depth: int) -> dict[int, list[int]]:
        """Match by the folders below `depth`. A row that spells a file's name exactly wins over those that do not."""
        exact, near = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        for row, key in enumerate(keys):
            *folders, name = re.split(r"[/\\]", key)
            stem = name.rpartition(".")[0] if name[1:].lower().endswith(_SUFFIXES) else name
            fits = {}
            for position in self._by_name.get(names.loose(stem), []):
                path = self._paths[position]
                if _folders_agree(folders, self._folders[position][depth:]):
                    fits[position] = (path.stem == stem, path.name.casefold() == name.casefold())
            best = [position for position, fit in fits.items() if fit == max(fits.values())]
            if len(best) > 1:
                files = names.listed(self._paths[position] for position in best)
                raise InputError(f"the key {key!r} fits several files ({files}); write its folder or extension too")
            for position in best:
                matches = exact if self._paths[position].stem == stem else near
                matches[position].append(row)
        return near | exact


def _folders_agree(in_key: Sequence[str], in_path: Sequence[str]) -> bool:
    """Return whether a key's folders are those of a path, compared from the innermost outwards."""
    pairs = zip(reversed(in_key), reversed(in_path), strict=False)
    differing = ((written, actual) for written, actual in pairs if written != actual and written.strip("."))
    return all(names.loose(written) == names.loose(actual) for written, actual in differing)


def _why_none_match(sheet: Sheet, key_column: int, index: _FileIndex, record_keys: list[str]) -> str:
    header = sheet.header
    others = [column for column in header.all_columns if not sheet.is_list(column) and index.match(sheet.texts(column))]
    remedy = f"try --record {header.title(others[0])}" if others else "give a column of file names as --record"
    return (
        f"no key in column {header.title(key_column)} ({names.listed(sheet.texts(key_column), 3)}) names a file "
        f"({names.listed(record_keys, 3)}); {remedy}"
    )


def _refuse_conflicts(sheet: Sheet, key: str, metadata: dict[int, dict[str, str]]) -> None:
    """Refuse rows that give one record different values."""
    (first_row, first_cells), *others = metadata.items()
    for row, cells in others:
        for name in sorted(cells):
            if first_cells[name].casefold() != cells[name].casefold():
                raise InputError(
                    f"rows {sheet.row_numbers[first_row]} and {sheet.row_numbers[row]} give record {key!r} a "
                    f"conflicting {name} ({first_cells[name]!r} and {cells[name]!r}); keep one"
                )
