"""Reads a record of any format, in physical units."""

import pkgutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nas1d.bench.data.ecg.formats.file_defaults import FileDefaults
from nas1d.bench.data.ecg.formats.generic.channels import completed
from nas1d.bench.data.ecg.formats.suffixes import RECORD_FORMATS, why_unread
from nas1d.bench.data.ecg.leads import Lead, by_key
from nas1d.bench.data.readers.names import bare
from nas1d.strategies.core.errors import InputError

_READERS = {
    suffix: pkgutil.resolve_name(f"{__package__}.{record_format.reader}")
    for suffix, record_format in RECORD_FORMATS.items()
}


class UnreadableError(Exception):
    """Says why a record's files cannot be read."""


@dataclass(frozen=True)
class Record:
    """Holds the leads of one recording, and the metadata in its file."""

    leads: dict[str, Lead]  # by `lead_key`
    metadata: dict[str, str]  # the keys are in lower case, without spaces or punctuation
    notes: tuple[str, ...] = ()  # what was assumed, where the file does not say
    advice: str = ""  # to follow a message about a lead or a unit that it lacks


def read_record(path: Path, defaults: FileDefaults | None = None, position: int | None = None) -> Record:
    """Return the record in a file, or raise `UnreadableError`. `position` is its place in a file that has several."""
    suffix = path.suffix.lower()
    if suffix not in RECORD_FORMATS:
        raise UnreadableError(why_unread(suffix))
    record_format = RECORD_FORMATS[suffix]
    with reading_errors():
        if path.stat().st_size > record_format.max_bytes:
            raise ValueError(
                f"it is over the limit of {record_format.max_bytes:,} bytes; split it into shorter records"
            )
        leads, fields = _READERS[suffix](path.absolute(), *(() if position is None else (position,)))
        if not record_format.is_generic:
            return record_of(leads, fields)
        completion = completed(leads, defaults or FileDefaults())
        return replace(record_of(completion.leads, fields), notes=completion.notes, advice=completion.advice)


def record_of(leads: list[Lead], fields: dict[str, Any]) -> Record:
    """Return the record that a reader's leads and fields make."""
    if not all(0 < lead.rate < np.inf for lead in leads):
        raise ValueError("it has no sampling rate; correct its header, or export it again")
    known = {name: value for name, value in fields.items() if value not in (None, "")}
    return Record(by_key(leads), {bare(name): str(value).strip() for name, value in known.items()})


@contextmanager
def reading_errors() -> Iterator[None]:
    """Silence the libraries' warnings, and turn their errors into `UnreadableError`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UnreadableError:
        raise
    except Exception as error:  # the libraries raise every kind, and one record must not cost the rest
        raise _unreadable(error) from error


def _unreadable(error: Exception) -> UnreadableError:
    """Return the error to report. Only our own errors make sense without the name of their type."""
    is_ours = type(error) is ValueError or isinstance(error, InputError)
    message = str(error) if is_ours else f"{type(error).__name__}: {error}"
    return UnreadableError(message[:300])
