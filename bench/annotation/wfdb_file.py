"""Writes a timeline as a WFDB annotation file, in the conventions of PhysioNet's arrhythmia databases."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb

from nas1d.bench.annotation.episodes import UNREADABLE, Beats, Episode, Timeline, joined
from nas1d.bench.data.labels.label_lists import SEPARATOR

EXTENSION = "ann"

_RHYTHM, _QUALITY, _UNKNOWN_BEAT = "+", "~", "Q"
_BEAT_SYMBOLS = frozenset("NLRBAaJSVrFejnE/fQ")
_ALL_UNREADABLE = -1  # the subtype of a change in quality
_NO_LABEL = "none"
_MAX_NOTE_BYTES = 255


class _Mark(NamedTuple):
    seconds: float
    symbol: str
    note: str = ""
    subtype: int = 0


def annotation_file(timeline: Timeline) -> bytes:
    """Return the content of a record's annotation file."""
    labels = _beat_marks(timeline.beats) if timeline.beats else _rhythm_marks(timeline)
    marks = sorted([*_quality_marks(timeline), *labels], key=lambda mark: mark.seconds)
    annotation = wfdb.Annotation(
        record_name="record",
        extension=EXTENSION,
        sample=np.rint(np.array([mark.seconds for mark in marks]) * timeline.frame_rate).astype(np.int64),
        symbol=[mark.symbol for mark in marks],
        subtype=np.array([mark.subtype for mark in marks], np.int64),
        aux_note=[mark.note for mark in marks],
        fs=timeline.frame_rate,
    )
    # The library writes only to a path, and refuses many names that records have.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"record.{EXTENSION}")
        wfdb.write_annotations(path, annotation)
        return path.read_bytes()


def _beat_marks(beats: Beats) -> Iterator[_Mark]:
    """Yield each beat. A class that is not a beat's symbol becomes the note of an unclassified beat."""
    for seconds, label in zip(beats.seconds.tolist(), beats.labels.tolist(), strict=True):
        yield _Mark(seconds, label) if label in _BEAT_SYMBOLS else _Mark(seconds, _UNKNOWN_BEAT, _note(label))


def _rhythm_marks(timeline: Timeline) -> Iterator[_Mark]:
    """Yield a change of rhythm wherever the labels change. Its note lists all those that hold from there on."""
    changes = defaultdict[float, Counter[str]](Counter, {0.0: Counter()})
    for label, start_s, end_s in (*timeline.episodes, *_unreadable(timeline)):
        changes[start_s][label] += 1
        changes[end_s][label] -= 1
    current = Counter[str]()
    for seconds in sorted(changes):
        current += changes[seconds]
        if seconds < timeline.seconds:
            yield _Mark(seconds, _RHYTHM, _note(f"({SEPARATOR.join(sorted(current)) or _NO_LABEL}"))


def _quality_marks(timeline: Timeline) -> Iterator[_Mark]:
    """Yield a change of quality at the start of each unreadable stretch, with its reason, and where they end."""
    for reason, start_s, _ in timeline.unreadable:
        yield _Mark(start_s, _QUALITY, _note(reason), _ALL_UNREADABLE)
    for span in _unreadable(timeline):
        if span.end_s < timeline.seconds:
            yield _Mark(span.end_s, _QUALITY)


def _unreadable(timeline: Timeline) -> list[Episode]:
    """Return the unreadable stretches, whatever their reasons."""
    return joined(span._replace(label=UNREADABLE) for span in timeline.unreadable)


def _note(text: str) -> str:
    """Return a text as the format can hold it: one line of Latin-1, with escapes for other letters."""
    return " ".join(text.split()).encode("latin-1", "backslashreplace")[:_MAX_NOTE_BYTES].decode("latin-1")
