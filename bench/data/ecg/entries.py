"""Finds the records in a folder, and defines the cohort that they form."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nas1d.bench.data.ecg.config import RecordSelection
from nas1d.bench.data.ecg.formats.file_defaults import FileDefaults
from nas1d.bench.data.ecg.formats.record_files import pick_record_files
from nas1d.bench.data.ecg.formats.suffixes import SIGNAL_SUFFIXES, why_no_records
from nas1d.bench.data.ecg.labels_table import read_labels_table
from nas1d.bench.data.ecg.metadata import Metadata
from nas1d.bench.data.ecg.signal_cache import SignalCache
from nas1d.bench.data.readers.names import listed
from nas1d.strategies.core.errors import InputError, naming

if TYPE_CHECKING:
    from nas1d.bench.data.ecg.formats.records import Record


@dataclass(frozen=True)
class RecordEntry:
    """Points to one record, which has not been read yet."""

    key: str
    path: Path
    metadata: Metadata = field(default_factory=dict)  # from a table; they override the record's own
    defaults: FileDefaults = field(default_factory=FileDefaults)
    member: tuple[int, str] | None = None  # its position and its name, in a file that stacks several records

    @property
    def named_path(self) -> Path:
        """Return the path by which a table names it. A record in a stack is named as if it had a file of its own."""
        if not self.member:
            return self.path
        return self.path.with_name(self.member[1] + self.path.suffix)

    def over(self, own: Metadata) -> Metadata:
        """Return a record's own metadata with the table's over them.

        An empty cell overrides nothing. It stays, to show that its column exists.
        """
        return dict(own) | {name: cell for name, cell in self.metadata.items() if cell or name not in own}

    def read(self) -> "Record":
        """Return the record, or raise `UnreadableError`."""
        # The ECG libraries load slowly, and finding the records needs none of them.
        from nas1d.bench.data.ecg.formats.records import read_record

        return read_record(self.path, self.defaults, self.member[0] if self.member else None)


@dataclass(frozen=True)
class Exclusion:
    """Says why a record, or some of its rows, is left out."""

    record: str
    label: str
    reason: str
    rows: int | None = None  # the number of rows, or None if it is the whole record
    detail: str = ""  # shown and never saved, since a library's message may quote the file
    leads: tuple[str, ...] = ()  # those whose signal is at fault


@dataclass(frozen=True)
class Cohort:
    """Holds the records to prepare, how they are selected, and what is already excluded."""

    entries: list[RecordEntry]
    selection: RecordSelection
    exclusions: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    standard_split: bool = False  # the selection's test part is the data set's own
    known_overlap: tuple[str, ...] = ()  # subjects that the standard split has on both sides
    columns: tuple[str, ...] = ()  # of its table
    label_names: frozenset[str] = frozenset()  # labels that are never split into several, as LAO/LAE might be
    cache: SignalCache | None = None  # of the entries' whole signals


def find_entries(
    source: Path,
    defaults: FileDefaults | None = None,
    *,
    tables: Collection[Path | None] = (),
    notify: Callable[[str], None] | None = None,
) -> list[RecordEntry]:
    """Return the records in a folder and its subfolders, or those that one file holds or belongs to.

    The files in `tables` are never records. `notify` is told which other text and array files are not taken for any.
    """
    if source.is_file():
        header = source.with_suffix(".HEA" if source.suffix.isupper() else ".hea")
        files = [header if source.suffix.lower() in SIGNAL_SUFFIXES and header.exists() else source]
    else:
        files = list(_visible_files(source))
    named = {table.resolve() for table in tables if table}
    names = {table.name for table in tables if table}
    found = pick_record_files([path for path in files if path.name not in names or path.resolve() not in named])
    if not found.paths:
        raise InputError(f"{source}: {_why_none(source, files, found.strays)}")
    if found.strays and notify:
        notify(f"Not taken for records: {listed(path.name for path in found.strays)}.")
    entries = []
    for path in found.paths:
        entry = RecordEntry("", path, defaults=defaults or FileDefaults())
        entries += [replace(entry, member=member) for member in enumerate(found.stacks.get(path, ()))] or [entry]
    keys = _shortest_keys(entries, depth=len(source.parts) if source.is_dir() else 0)
    return [replace(entry, key=key) for key, entry in zip(keys, entries, strict=True)]


def _shortest_keys(entries: list[RecordEntry], depth: int) -> list[str]:
    """Return the shortest form of key that tells every record from every other. `depth` folders are left out."""
    paths = [entry.named_path for entry in entries]
    relative = ["/".join(path.parts[depth:]) for path in paths]
    forms = (
        [path.stem for path in paths],
        [name.removesuffix(path.suffix) for name, path in zip(relative, paths, strict=True)],
        relative,
        [f"{'/'.join(entry.path.parts[depth:])}/{path.stem}" for entry, path in zip(entries, paths, strict=True)],
    )
    keys = next((form for form in forms if len(set(form)) == len(paths)), forms[-1])
    return [os.fsencode(key).decode(errors="backslashreplace") for key in keys]


def _why_none(source: Path, files: list[Path], strays: dict[Path, str]) -> str:
    """Return why there is no record. The largest file is the likeliest to have been meant as one."""
    largest = max((path for path in files if path.is_file()), key=lambda path: path.stat().st_size, default=None)
    if largest is None or largest not in strays:
        return why_no_records(files)
    return strays[largest] if source.is_file() else f"it holds no record; as for {largest.name}, {strays[largest]}"


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files in a folder and its subfolders, in the order of their names, without hidden ones."""
    try:
        with os.scandir(folder) as listing:
            children = sorted(listing, key=lambda child: child.name)
    except PermissionError:  # as a disk's lost+found is
        return
    for child in children:
        if child.name.startswith(".") or child.name == "__MACOSX":
            continue
        if child.is_dir(follow_symlinks=False):
            yield from _visible_files(folder / child.name)
        elif not child.is_dir():
            yield folder / child.name


def join_table(
    entries: list[RecordEntry],
    selection: RecordSelection,
    table: Path,
    record: str | None,
    sheet_name: str | None,
    ignore: Sequence[str],
) -> Cohort:
    """Return the records that have a row in the labels table, each with that row as its metadata.

    `record` names the column of keys. Records without a row, and rows without a record, are listed as exclusions.
    """
    files = {entry.key: entry.named_path for entry in entries}
    with naming(table):
        labels = read_labels_table(
            table, files, selection=selection, record=record, sheet_name=sheet_name, ignore=ignore
        )
    joined, exclusions = [], []
    for entry in entries:
        if entry.key in labels.metadata:
            joined.append(replace(entry, metadata=labels.metadata[entry.key]))
        else:
            exclusions.append(Exclusion(entry.key, label="", reason="no row in the table"))
    for key in labels.unmatched_rows:
        exclusions.append(Exclusion(key, label="", reason="a row of the table with no file"))
    return Cohort(joined, labels.selection, exclusions=exclusions, columns=labels.columns)
