"""Reads, checks and cuts one record of a cohort. It loads the ECG libraries, which take over a second."""

import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np

from nas1d.bench.data.arrays import Floats, Texts
from nas1d.bench.data.ecg.config import MISSED_BEAT, RECORD_START, RHYTHM, PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import DroppedError, RecordRows, chosen_leads, cut_record, valid_rows
from nas1d.bench.data.ecg.entries import Exclusion, RecordEntry
from nas1d.bench.data.ecg.formats.records import UnreadableError
from nas1d.bench.data.ecg.leads import Lead
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.ecg.prepared_records import PreparedRecord, kept_record
from nas1d.bench.data.ecg.side_features import with_record_features
from nas1d.bench.data.ecg.timeline.annotations import read_annotations
from nas1d.bench.data.ecg.timeline.intervals_table import EntryWithIntervals
from nas1d.bench.data.ecg.timeline.placing import place_intervals
from nas1d.bench.data.ecg.timeline.row_labels import RowLabels, labels_of_annotations, labels_of_intervals

_MAX_UNRECORDED_SHARE = 0.25  # of a record's leads


def prepare_record(config: PreprocessingConfig, selection: RecordSelection, entry: RecordEntry) -> PreparedRecord:
    """Return a record's valid rows. A problem with it becomes an exclusion, so that the other records go on."""
    profile, intervals_outside = None, 0
    try:
        record = entry.read()
        metadata = entry.over(record.metadata)
        profile = RecordProfile(metadata, selection)
        if reason := profile.exclusion_reason:
            raise DroppedError(reason)
        leads = chosen_leads(record, config)
        unrecorded = _unrecorded_leads(leads, config, selection)
        unjudged = config.leads if selection.as_published else unrecorded
        if config.annotator:
            rows, row_labels = _annotated_rows(entry, leads, config, unjudged)
        elif isinstance(entry, EntryWithIntervals):
            intervals, intervals_outside = place_intervals(entry, leads[0], profile[RECORD_START])
            if selection.background:
                intervals = intervals.with_background(selection.background)
            rows = cut_record(leads, config, unjudged=unjudged)
            row_labels = labels_of_intervals(rows, intervals, config)
        else:
            rows = cut_record(leads, config, unjudged=unjudged)
            row_labels = RowLabels(np.full(len(rows.x), profile.label), reasons=np.full(len(rows.x), ""))
        has_label = row_labels.reasons == ""
        rows = replace(
            rows,
            faults=np.where(has_label, rows.faults, row_labels.reasons),
            faulty_leads=np.where(has_label, rows.faulty_leads, ""),
        )
        is_valid = valid_rows(rows)
        features = with_record_features(rows.features, len(rows.x), config, metadata)
    except UnreadableError as error:
        label = (profile or RecordProfile(entry.metadata, selection)).label
        return PreparedRecord(entry.key, [Exclusion(entry.key, label, reason="unreadable", detail=str(error))])
    except DroppedError as error:
        assert profile is not None
        faulty_leads = (error.lead,) if error.lead else ()
        return PreparedRecord(entry.key, [Exclusion(entry.key, profile.label, reason=str(error), leads=faulty_leads)])
    labels = row_labels.labels
    prepared = kept_record(entry.key, profile, selection, x=rows.x[is_valid], labels=labels[is_valid].tolist())
    prepared.starts = rows.starts[is_valid]
    prepared.features = None if features is None else features[is_valid]
    prepared.exclusions = _row_exclusions(entry.key, rows, labels)
    for label, count in row_labels.missed.items():
        prepared.exclusions.append(Exclusion(entry.key, label, reason=MISSED_BEAT, rows=count))
    prepared.intervals_outside = intervals_outside
    prepared.has_unrecorded_leads = bool(unrecorded)
    if not selection.as_published:
        digest = hashlib.sha256()
        for lead in leads:
            digest.update(np.ascontiguousarray(lead.samples).data)
        prepared.digest = digest.digest()
    return prepared


def _annotated_rows(
    entry: RecordEntry, leads: list[Lead], config: PreprocessingConfig, unjudged: tuple[str, ...]
) -> tuple[RecordRows, RowLabels]:
    """Cut a record, at its annotated beats if those are what is labelled, and label the rows from its annotations."""
    assert config.annotator
    annotations, beats = read_annotations(entry.path, config.annotator, rate=leads[0].rate), None
    if config.annotation == RHYTHM and not len(annotations.rhythms.labels):
        raise DroppedError("no rhythm among its annotations (--label beat takes their beats)")
    if config.annotation != RHYTHM and not len(annotations.symbols):
        raise DroppedError("no beat among its annotations (--label rhythm takes their rhythms)")
    if config.beats and len(annotations.symbols) and not config.detect_peaks:
        beats = np.rint(annotations.beat_seconds * leads[0].rate).astype(np.int64)
    rows = cut_record(leads, config, beats, unjudged)
    return rows, labels_of_annotations(rows, annotations, config)


def whole_signal(config: PreprocessingConfig, entry: RecordEntry) -> Floats | None:
    """Return a whole record as length x channels, whatever its quality, or None if `prepare_record` would drop it."""
    try:
        leads = chosen_leads(entry.read(), config)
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
    if config.row_length or not config.most_bad or not config.ecg or selection.raw_labels:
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
