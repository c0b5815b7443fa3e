"""Reads the beats and rhythms in a WFDB annotation file, and matches its beats with detected ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import wfdb

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.ecg.formats.records import UnreadableError
from nas1d.bench.data.ecg.timeline.intervals import Intervals, Seconds

MATCH_SECONDS = 0.15  # as ANSI/AAMI EC57 has it
UNMATCHED = -1

_AAMI_CLASSES = {"N": "NLRBejn", "S": "AaJS", "V": "VEr", "F": "F", "Q": "/fQ?"}
_CLASS_OF_SYMBOL = {symbol: name for name, symbols in _AAMI_CLASSES.items() for symbol in symbols}
_FLUTTER_START, _FLUTTER_END, _FLUTTER = "[", "]", "VF"  # ventricular flutter or fibrillation


@dataclass(frozen=True)
class Annotations:
    """Holds a record's annotated beats, in the order of time, and its rhythms."""

    beat_seconds: Seconds
    symbols: Texts
    rhythms: Intervals

    @property
    def classes(self) -> Texts:
        """Return each beat's AAMI class."""
        return np.array([_CLASS_OF_SYMBOL[symbol] for symbol in self.symbols.tolist()], str)


def read_annotations(record: Path, extension: str, rate: float) -> Annotations:
    """Return the annotations beside a record's file. They count at `rate` unless they or a WFDB header state theirs."""
    # An EDF file's annotations keep its suffix, as r01.edf.qrs does.
    files = [record.with_name(f"{stem}.{extension}") for stem in (record.stem, record.name)]
    file = next((file for file in files if file.is_file()), None)
    if file is None:
        raise UnreadableError(f"it has no annotation file {files[0].name}")
    try:
        marks = wfdb.read_annotations(file.absolute(), annotator=extension)
    except Exception as error:  # the library raises every kind
        raise UnreadableError(f"{file.name} is damaged, or is no WFDB annotation file") from error
    order = np.argsort(marks.sample, kind="stable")
    seconds = np.asarray(marks.sample)[order] / (marks.fs or rate)
    symbols = np.array(marks.symbol, str)[order]
    notes = np.array([(note or "").partition("\0")[0].strip() for note in marks.aux_note], str)[order]
    is_beat = np.isin(symbols, list(_CLASS_OF_SYMBOL))
    return Annotations(seconds[is_beat], symbols[is_beat], rhythms=_rhythms(seconds, symbols, notes))


def _rhythms(seconds: Seconds, symbols: Texts, notes: Texts) -> Intervals:
    """Return the rhythms. Each lasts from a note such as (AFIB to the next one, or to the record's end."""
    changes: list[tuple[float, str]] = []
    noted = ""
    for time, symbol, note in zip(seconds.tolist(), symbols.tolist(), notes.tolist(), strict=True):
        if symbol == "+" and note.startswith("("):
            noted = note[1:].strip()
            changes.append((time, noted))
        elif symbol in (_FLUTTER_START, _FLUTTER_END):
            changes.append((time, _FLUTTER if symbol == _FLUTTER_START else noted))
    starts = np.array([time for time, _ in changes])
    ends = np.r_[starts, np.inf][1:]
    labels = np.array([label for _, label in changes], str)
    is_kept = (labels != "") & (starts < ends)
    return Intervals(starts[is_kept], ends[is_kept], labels[is_kept])


def match_beats(detected: Seconds, annotated: Seconds) -> Indices:
    """Return the annotated beat that each detected one is, or UNMATCHED. Both must rise.

    No beat is in two pairs, and the closest pairs are made first.
    """
    reach = MATCH_SECONDS + 1e-9
    firsts, ends = annotated.searchsorted(detected - reach), annotated.searchsorted(detected + reach)
    pairs = sorted(
        (abs(annotated[beat] - time), peak, beat)
        for peak, time in enumerate(detected.tolist())
        for beat in range(firsts[peak], ends[peak])
    )
    matches, taken = np.full(len(detected), UNMATCHED), set()
    for _, peak, beat in pairs:
        if matches[peak] == UNMATCHED and beat not in taken:
            matches[peak] = beat
            taken.add(beat)
    return matches
