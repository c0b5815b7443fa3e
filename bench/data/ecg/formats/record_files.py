"""Picks, among a folder's files, those that hold records."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nas1d.bench.data.ecg.formats.generic.array_records import stacked_names
from nas1d.bench.data.ecg.formats.generic.text_layout import NoRecordError, find_text_layout
from nas1d.bench.data.ecg.formats.suffixes import (
    ARRAY_SUFFIXES,
    DEVICE_SUFFIXES,
    DICOM_SUFFIXES,
    RECORD_FORMATS,
    TEXT_SUFFIXES,
)
from nas1d.bench.data.ecg.formats.wfdb_headers import parts_of
from nas1d.bench.data.readers.array_files.array_file import NoSignalError
from nas1d.bench.data.readers.names import is_named
from nas1d.strategies.core.errors import InputError

_TABLE_NAME = r".*(labels|annotations?|intervals|metadata|peaks)|reference(v\d)?|readme|licen[cs]e|records"
_XML_HEAD_BYTES = 2**12


@dataclass
class RecordFiles:
    """Holds the files that are records, and why other text and array files are not."""

    paths: list[Path] = field(default_factory=list)
    stacks: dict[Path, list[str]] = field(default_factory=dict)  # the records' names, in a file that has several
    strays: dict[Path, str] = field(default_factory=dict)


def pick_record_files(files: list[Path]) -> RecordFiles:
    """Return the records among some files. Beside a format that is made for records, text and arrays are not any."""
    dedicated = _dedicated_files(files)
    if any(path.suffix.lower() != ".xml" or _may_be_ecg_xml(path) for path in dedicated):
        return RecordFiles(dedicated)
    found = RecordFiles()
    _add_arrays(found, [path for path in files if path.suffix.lower() in ARRAY_SUFFIXES])
    stems = {path.with_suffix("") for path in found.paths}
    _add_texts(found, [path for path in files if path.suffix.lower() in TEXT_SUFFIXES], stems)
    chosen = set(found.paths)
    found.paths = [path for path in files if path in chosen] or dedicated
    return found


def _dedicated_files(files: list[Path]) -> list[Path]:
    """Return a file for each record. The segments and signal files that a WFDB header names are parts of its record."""
    suffixes = {path: path.suffix.lower() for path in files}
    parts = {part for path, suffix in suffixes.items() if suffix == ".hea" for part in parts_of(path)}
    dedicated = {suffix for suffix, record_format in RECORD_FORMATS.items() if not record_format.is_generic}
    # Devices often export one record in several formats.
    first_choice = dedicated - set(DICOM_SUFFIXES)
    stems = {path.stem for path, suffix in suffixes.items() if suffix in first_choice}
    others = (*DICOM_SUFFIXES, *DEVICE_SUFFIXES) if dedicated & set(suffixes.values()) else ()
    return [
        path
        for path, suffix in suffixes.items()
        if (suffix in first_choice or (suffix in others and path.stem not in stems)) and path not in parts
    ]


def _may_be_ecg_xml(path: Path) -> bool:
    """Return whether an XML file speaks of ECGs at its start. The one in a phone's health export does not."""
    with suppress(OSError), path.open("rb") as file:
        return re.search(rb"(?i)e[ck]g", file.read(_XML_HEAD_BYTES).replace(b"\0", b"")) is not None
    return True


def _add_arrays(found: RecordFiles, files: list[Path]) -> None:
    for path in files:
        try:
            if names := stacked_names(path):
                found.stacks[path] = names
        except NoSignalError as error:
            found.strays[path] = str(error)
            continue
        except (InputError, OSError):
            pass  # reading the record will say what is wrong
        found.paths.append(path)


def _add_texts(found: RecordFiles, files: list[Path], stems: set[Path]) -> None:
    """Add the text records. One that is only numbers must have the same columns as the bulk of them."""
    sizes = Counter[tuple[str, ...]]()
    doubtful = {}
    for path in files:
        try:
            layout = find_text_layout(path)
            if path.with_suffix("") in stems:
                raise NoRecordError("a MATLAB or HDF5 file has the same name")
            if len(files) > 1 and not layout.describes_signals and is_named(path.stem, _TABLE_NAME):
                raise NoRecordError("its name is that of a table")
        except NoRecordError as error:
            found.strays[path] = str(error)
            continue
        except (InputError, OSError):
            found.paths.append(path)  # reading the record will say what is wrong
            continue
        columns = tuple(column.name for column in layout.columns)
        sizes[columns] += path.stat().st_size
        if layout.describes_signals:
            found.paths.append(path)
        else:
            doubtful[path] = columns
    usual = max(sizes, key=sizes.__getitem__, default=())
    for path, columns in doubtful.items():
        if columns == usual:
            found.paths.append(path)
        else:
            found.strays[path] = "its columns are not those of the other records"
