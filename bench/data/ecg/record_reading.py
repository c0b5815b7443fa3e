"""Reads, checks and cuts one record of a cohort. It loads the ECG libraries, which take over a second."""

import hashlib
from collections import Counter

import numpy as np

from nas1d.bench.data.arrays import Floats, Texts
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import DroppedError, RecordRows, chosen_leads, cut_record, valid_rows
from nas1d.bench.data.ecg.entries import Exclusion, RecordEntry
from nas1d.bench.data.ecg.formats.records import UnreadableError, read_beats, read_record
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.ecg.prepared_records import PreparedRecord, kept_record


def prepare_record(config: PreprocessingConfig, selection: RecordSelection, entry: RecordEntry) -> PreparedRecord:
    """Return a record's valid rows. A problem with it becomes an exclusion, so that the other records go on."""
    profile = None
    try:
        record = read_record(entry.path)
        # An empty cell overrides nothing. It stays, to show that its column exists.
        table_metadata = {name: cell for name, cell in entry.metadata.items() if cell or name not in record.metadata}
        profile = RecordProfile(record.metadata | table_metadata, selection)
        if reason := profile.exclusion_reason:
            raise DroppedError(reason)
        leads = chosen_leads(record, config)
        beats = beat_labels = None
        if config.annotator:
            beats, beat_labels = read_beats(entry.path, config.annotator, rate=leads[0].rate)
        rows = cut_record(leads, config, beats, judge_quality=not selection.as_published)
        is_valid = valid_rows(rows)
    except UnreadableError as error:
        label = (profile or RecordProfile(entry.metadata, selection)).label
        return PreparedRecord(entry.key, [Exclusion(entry.key, label, reason="unreadable", detail=str(error))])
    except DroppedError as error:
        assert profile is not None
        faulty_leads = (error.lead,) if error.lead else ()
        return PreparedRecord(entry.key, [Exclusion(entry.key, profile.label, reason=str(error), leads=faulty_leads)])
    labels = np.full(len(is_valid), profile.label) if beat_labels is None else beat_labels
    prepared = kept_record(entry.key, profile, selection, x=rows.x[is_valid], labels=labels[is_valid].tolist())
    prepared.exclusions = _row_exclusions(entry.key, rows, labels)
    if not selection.as_published:
        digest = hashlib.sha256()
        for lead in leads:
            digest.update(np.ascontiguousarray(lead.samples).data)
        prepared.digest = digest.digest()
    return prepared


def whole_signal(config: PreprocessingConfig, entry: RecordEntry) -> Floats | None:
    """Return a whole record as length x channels, whatever its quality, or None if `prepare_record` would drop it."""
    try:
        leads = chosen_leads(read_record(entry.path), config)
        # Most records are stored as they are wanted, and cutting them would take a third of the time.
        wanted = (config.rate, len(leads[0].samples))
        if not config.band and all((lead.rate, len(lead.samples)) == wanted for lead in leads):
            x = np.ascontiguousarray(np.array([lead.samples for lead in leads]).T)
            if len(x) > 1 and np.isfinite(x).all():
                return x
        return np.asarray(cut_record(leads, config, judge_quality=False).x[0])
    except (UnreadableError, DroppedError):
        return None


def _row_exclusions(key: str, rows: RecordRows, labels: Texts) -> list[Exclusion]:
    """Count a record's faulty rows by their label and their fault."""
    is_faulty = rows.faults != ""
    counts = Counter(zip(labels[is_faulty].tolist(), rows.faults[is_faulty].tolist(), strict=True))
    exclusions = []
    for (label, fault), count in counts.items():
        leads = set(rows.faulty_leads[rows.faults == fault].tolist()) - {""}
        exclusions.append(Exclusion(key, label, reason=fault, rows=count, leads=tuple(sorted(leads))))
    return exclusions
