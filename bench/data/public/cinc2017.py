"""Defines the training set of the PhysioNet/CinC Challenge 2017, with every fifth record as the test part."""

import os
import re
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.entries import Cohort, RecordEntry
from nas1d.bench.data.ecg.leads import MILLIVOLTS
from nas1d.bench.data.ecg.signal_cache import SignalCache
from nas1d.bench.data.public.download import cache_folder, download, physionet_url, require_folder
from nas1d.bench.data.public.protocol import LABEL, PART, published_selection
from nas1d.bench.data.public.transfer import download_error
from nas1d.bench.data.readers.files import read_sheet
from nas1d.bench.data.readers.names import bare, listed
from nas1d.bench.data.readers.tabular.sheet import Wanted
from nas1d.strategies.core.errors import InputError, naming

RECIPE = PreprocessingConfig(leads=("ECG",), units=(MILLIVOLTS,), rate=300.0, band=())

_DATABASE = "challenge-2017/1.0.0"
_UNPACKED = "training2017"
_FINAL_LABELS, _EARLIER_LABELS = "REFERENCE-v3.csv", "REFERENCE.csv"
_CLASSES = ("N", "A", "O", "~")
_RECORD = "record"
_RECORD_NAME = r"[Aa][0-9]{5}"
_TEST_EVERY = 5


def cohort(name: str, local_copy: Path | None, selection: RecordSelection, config: PreprocessingConfig) -> Cohort:
    """Return the labelled records. The challenge does not say whose they are, so each counts as another person's."""
    selection = published_selection(name, replace(selection, one_record_per_subject=True))
    if unknown := [column for column in selection.columns if bare(column) not in (_RECORD, LABEL, PART)]:
        raise InputError(f"{name} has no column {unknown[0]!r}; it has {_RECORD}, {LABEL} and {PART}")
    top = require_folder(local_copy) if local_copy else _downloaded()
    folder = next((top / inner for inner in (_UNPACKED, "training") if (top / inner).is_dir()), top)
    tables = (place / table for table in (_FINAL_LABELS, _EARLIER_LABELS) for place in (folder, top))
    table = next((path for path in tables if path.is_file()), None)
    if table is None:
        raise InputError(f"{top} has no {_EARLIER_LABELS}; give the folder that {_UNPACKED}.zip unpacks to")
    labels, entries = _read_labels(table), []
    for record, label in labels.items():
        # The publisher also offers the records in folders of a thousand, such as A00.
        headers = (f"{folder}/{record}.hea", f"{folder}/{record[:3]}/{record}.hea")
        if header := next(filter(os.path.isfile, headers), None):
            part = "train" if int(record[1:]) % _TEST_EVERY else "test"
            entries.append(RecordEntry(record, Path(header), metadata={_RECORD: record, LABEL: label, PART: part}))
    if not entries:
        raise InputError(f"{folder} has none of the records that {table.name} lists; put them beside it")
    notes = [
        f"Found {len(entries):,} of the {len(labels):,} records in CinC 2017's {table.name} "
        "(Clifford et al. 2017, PhysioNet; ODC-By 1.0)."
    ]
    if not selection.test_where:
        notes.append(
            f"Records whose number divides by {_TEST_EVERY} are the test part, which only resembles the challenge's "
            "hidden one. Its score is the mean F1 of N, A and O."
        )
    signals = SignalCache(cache_folder("signals"), folder, entries, config) if config == RECIPE else None
    return Cohort(entries, selection, notes=notes, standard_split=not selection.test_where, cache=signals)


def _read_labels(table: Path) -> dict[str, str]:
    """Return each record's class. The publisher's table has no header, and some copies add one."""
    labels: dict[str, str] = {}
    with naming(table):
        # Only a header has a word in it.
        sheet = read_sheet(table, Wanted(header=r".*[a-z]{2}.*"))
        columns = list(sheet.header.columns)
        keys = next((column for column in columns if re.search(_RECORD_NAME, sheet.texts(column)[0])), columns[0])
        columns.remove(keys)
        classes = next((column for column in columns if sheet.texts(column)[0].upper() in _CLASSES), None)
        if classes is None:
            raise InputError(f"each row must have a record's name and one of {listed(_CLASSES)}; copy it again")
        for row, (key, label) in enumerate(zip(sheet.texts(keys), sheet.texts(classes), strict=True)):
            record, label = key.rpartition("/")[2].upper(), label.upper()
            if not re.fullmatch(_RECORD_NAME, record):
                raise sheet.cell_error(row, keys, f"{key[:40]!r} is not a record's name, such as A00001; correct it")
            if label not in _CLASSES:
                raise sheet.cell_error(row, classes, f"{label[:40]!r} is not one of {listed(_CLASSES)}; correct it")
            if labels.setdefault(record, label) != label:
                raise sheet.cell_error(row, classes, f"an earlier row gives {record} another label; keep one")
    return labels


def _downloaded() -> Path:
    """Return the cache's copy of the records and their final labels.

    The publisher lists no checksums. The archive has its own, and the labels are checked as they are read.
    """
    url, top = physionet_url(_DATABASE), cache_folder(_DATABASE)
    if not (top / _FINAL_LABELS).exists():
        table = download(f"{url}/{_FINAL_LABELS}", top / _FINAL_LABELS, checksum=None)
        try:
            _read_labels(table)
        except InputError as error:
            table.unlink()
            raise download_error(f"{url}/{_FINAL_LABELS}", "it is not a table of labels") from error
    if not (top / _UNPACKED).exists():
        archive = download(f"{url}/{_UNPACKED}.zip", top / f"{_UNPACKED}.zip", checksum=None, show_bytes=True)
        try:
            _unpack(archive, top / _UNPACKED)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            archive.unlink(missing_ok=True)
            raise download_error(f"{url}/{archive.name}", "it is damaged, or is not the records' archive") from error
    return top


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack the archive's folder of this name, which appears only when it is complete."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft, zipfile.ZipFile(archive) as content:
        content.extractall(draft)
        if not Path(draft, folder.name).is_dir():
            raise zipfile.BadZipFile(f"it has no folder {folder.name}")
        try:
            Path(draft, folder.name).rename(folder)
        except OSError:
            if not folder.is_dir():  # else another command was faster
                raise
