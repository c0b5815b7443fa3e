"""Reads, checks and cuts one record of a cohort. It loads the ECG libraries, which take over a second."""

import hashlib
from collections import Counter

import numpy as np

from nas1d.bench.data.arrays import Floats, Texts
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import DroppedError, RecordRows, chosen_leads, cut_record, valid_rows
from nas1d.bench.data.ecg.entries import Exclusion, RecordEntry
from nas1d.bench.data.ecg.formats.records import UnreadableError, read_beats, read_record
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.ecg.prepared_records import PreparedRecord, kept_record

_MAX_UNRECORDED_SHARE = 0.25  # of a record's leads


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
        unrecorded = _unrecorded_leads(leads, config, selection)
        rows = cut_record(leads, config, beats, unjudged=config.leads if selection.as_published else unrecorded)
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
    prepared.has_unrecorded_leads = bool(unrecorded)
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
        return np.asarray(cut_record(leads, config, unjudged=config.leads).x[0])
    except (UnreadableError, DroppedError):
        return None


def _unrecorded_leads(leads: list[Lead], config: PreprocessingConfig, selection: RecordSelection) -> tuple[str, ...]:
    """Return the few leads of a whole record that are 0 throughout, if the record is trained on in spite of them.

    Some clinics leave chest leads off small children, so dropping those records would bias a study. A record that a
    model is to score must have every lead.
    """
    if config.row_length or not config.most_bad or selection.raw_labels:
        return ()
    names = tuple(lead.name for lead in leads if not lead.samples[0] and not lead.samples.any())
    return names if len(names) <= _MAX_UNRECORDED_SHARE * len(leads) else ()


def _row_exclusions(key: str, rows: RecordRows, labels: Texts) -> list[Exclusion]:
    """Count a record's faulty rows by their label and their fault."""
    is_faulty = rows.faults != ""
    counts = Counter(zip(labels[is_faulty].tolist(), rows.faults[is_faulty].tolist(), strict=True))
    exclusions = []
    for (label, fault), count in counts.items():
        leads = set(rows.faulty_leads[rows.faults == fault].tolist()) - {""}
        exclusions.append(Exclusion(key, label, reason=fault, rows=count, leads=tuple(sorted(leads))))
    return exclusions
