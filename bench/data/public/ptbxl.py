"""Defines the six multi-label tasks of PTB-XL, with the folds and protocol of Strodthoff et al. 2021."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.entries import Cohort, RecordEntry
from nas1d.bench.data.ecg.leads import MILLIVOLTS, STANDARD_LEADS
from nas1d.bench.data.ecg.signal_cache import SignalCache
from nas1d.bench.data.labels.diagnosis_codes import codes_in
from nas1d.bench.data.labels.label_lists import SEPARATOR
from nas1d.bench.data.labels.targets import MULTILABEL
from nas1d.bench.data.public.download import PhysioNet, cache_folder
from nas1d.bench.data.public.protocol import LABEL, PART, published_selection
from nas1d.bench.data.readers.files import read_sheet
from nas1d.bench.data.readers.names import bare
from nas1d.bench.data.readers.tabular.sheet import Sheet, Wanted
from nas1d.strategies.core.errors import InputError, naming

RECIPE = PreprocessingConfig(leads=STANDARD_LEADS, units=(MILLIVOLTS,) * len(STANDARD_LEADS), rate=100.0, band=())
CREDIT = "Wagner et al. 2020, PhysioNet; CC BY 4.0"
RECORD_TABLE = "ptbxl_database.csv"
SUFFIXES = (".hea", ".dat")

_STATEMENT_TABLE = "scp_statements.csv"
# For each task, the column that marks its statements, and the one that names their labels. Else a statement is its own.
_TASKS = {
    "super": ("diagnostic", "diagnostic_class"),
    "sub": ("diagnostic", "diagnostic_subclass"),
    "diag": ("diagnostic", None),
    "form": ("form", None),
    "rhythm": ("rhythm", None),
    "all": (None, None),
}
_MARKS = {"1": True, "true": True, "": False, "0": False, "false": False, "nan": False}
_PARTS = {str(fold): "train" for fold in range(1, 9)} | {"9": "validation", "10": "test"}
_NEEDED = ("ecg_id", "patient_id", "scp_codes", "strat_fold", "filename_lr", "filename_hr")


def cohort(name: str, local_copy: Path | None, selection: RecordSelection, config: PreprocessingConfig) -> Cohort:
    """Return the records with the labels of the task that `name`, such as ptbxl:super, ends in."""
    selection = published_selection(name, replace(selection, task=MULTILABEL, group=selection.group or "patient_id"))
    files = database(local_copy, tables=[RECORD_TABLE, _STATEMENT_TABLE])
    label_of = _statement_labels(files.folder / _STATEMENT_TABLE, task=name.partition(":")[2])
    asked = [column for column in selection.columns if column not in (LABEL, PART)]
    rows = read_table(files.folder / RECORD_TABLE, [*_NEEDED, *asked])
    versions = ["filenamelr", "filenamehr"] if config.rate <= RECIPE.rate else ["filenamehr", "filenamelr"]
    label_cell = cache(partial(_label_cell, label_of))
    entries, stems = [], []
    for row in rows:
        if stem := first_present(files, (row[version] for version in versions)):
            if row["stratfold"] not in _PARTS:
                raise InputError(f"{RECORD_TABLE}: the strat_fold of ECG {row['ecgid']} must be from 1 to 10")
            row |= {LABEL: label_cell(row["scpcodes"]), PART: _PARTS[row["stratfold"]]}
            entries.append(RecordEntry(row["ecgid"], files.folder / f"{stem}.hea", metadata=row))
            stems.append(stem)
    if not entries:
        raise InputError(f"{files.folder} has none of the records that {RECORD_TABLE} lists; put records100 beside it")
    signals = SignalCache(cache_folder("signals"), files.folder, entries, config) if config == RECIPE else None
    if not (signals and signals.is_current):
        files.fetch([stem + suffix for stem in stems for suffix in SUFFIXES])
    notes = [f"Found {len(entries):,} of PTB-XL's {len(rows):,} records ({CREDIT})."]
    if not selection.test_where:
        notes.append("Folds 1 to 8 are for training, fold 9 for validation and fold 10 for testing.")
    return Cohort(
        entries,
        selection,
        notes=notes,
        standard_split=not selection.test_where,
        label_names=frozenset(label_of.values()),
        cache=signals,
    )


def database(local_copy: Path | None, tables: list[str]) -> PhysioNet:
    """Return PTB-XL's files, with these tables at hand."""
    files = PhysioNet("ptb-xl/1.0.3", local_copy)
    for table in tables:
        if not files.has(table):
            raise InputError(f"{files.folder} has no {table}; give the folder that PTB-XL unpacks to")
    files.fetch(tables)
    return files


def first_present(files: PhysioNet, stems: Iterable[str]) -> str | None:
    """Return the first of a record's versions whose files the database has."""
    header, signal = SUFFIXES
    return next((stem for stem in stems if files.has(stem + header) and files.has(stem + signal)), None)


def read_table(path: Path, needed: Iterable[str], every_column: bool = False) -> list[dict[str, str]]:
    """Return each record's cells in the needed columns, or in all, by the columns' bare names."""
    with naming(path):
        sheet = read_sheet(path, Wanted(header="ecgid"))
        columns = {bare(name): sheet.header.find(name) for name in needed}
        if every_column:
            columns |= {bare(sheet.header.name(column)): column for column in sheet.header.columns}
        cells = [sheet.texts(column) for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _statement_labels(path: Path, task: str) -> dict[str, str]:
    """Return the label that each of the task's statements stands for."""
    marking, labelling = _TASKS[task]
    with naming(path):
        sheet = read_sheet(path, Wanted(header="diagnosticclass"))
        # The publisher's column of codes has no name.
        codes = sheet.texts((sheet.header.named("") or sheet.header.columns)[0])
        labels = sheet.texts(sheet.header.find(labelling)) if labelling else codes
        marks = _marks(sheet, sheet.header.find(marking)) if marking else [True] * len(codes)
    return {code: label for code, label, mark in zip(codes, labels, marks, strict=True) if mark and label}


def _marks(sheet: Sheet, column: int) -> list[bool]:
    cells = [cell.lower() for cell in sheet.texts(column)]
    for row, cell in enumerate(cells):
        if cell not in _MARKS:
            raise sheet.cell_error(row, column, f"{cell[:40]!r} must be 1 or empty; copy the file again")
    return [_MARKS[cell] for cell in cells]


def _label_cell(label_of: dict[str, str], statements: str) -> str:
    """Return the labels of a record's statements. A statement counts whatever its likelihood."""
    return SEPARATOR.join(sorted({label_of[code] for code in codes_in(statements) if code in label_of}))
