"""Gives each beat or window of a record its own label, from annotations or intervals."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from nas1d.bench.data.arrays import Texts
from nas1d.bench.data.ecg.config import EXTRA_BEAT, RHYTHM, SYMBOL, PreprocessingConfig
from nas1d.bench.data.ecg.cutting import RecordRows
from nas1d.bench.data.ecg.timeline.annotations import UNMATCHED, Annotations, match_beats
from nas1d.bench.data.ecg.timeline.intervals import UNLABELLED, Intervals, label_spans, label_spans_by_events

_PEAK_SECONDS = 1e-4  # a beat has the label of the moment of its R-peak
_MAX_SLACK_SHARE = 0.02


@dataclass(frozen=True)
class RowLabels:
    """Holds the label of each row that was cut from a record."""

    labels: Texts
    reasons: Texts  # why a row has no label; mostly empty
    missed: Counter[str] = field(default_factory=Counter)  # the annotated beats that were not detected, by label


def labels_of_intervals(rows: RecordRows, intervals: Intervals, config: PreprocessingConfig) -> RowLabels:
    """Return the label of the interval that each beat or window lies in."""
    if rows.peaks is not None:
        return RowLabels(*label_spans(intervals, rows.peaks, _PEAK_SECONDS, min_share=1, slack=0))
    length = rows.x.shape[1] / config.rate
    # Tables differ on whether an interval includes its last sample, so a window may lack one.
    slack = min(1 / config.rate, _MAX_SLACK_SHARE * length)
    return RowLabels(*label_spans(intervals, rows.starts / config.rate, length, config.min_share, slack))


def labels_of_annotations(rows: RecordRows, annotations: Annotations, config: PreprocessingConfig) -> RowLabels:
    """Return each row's rhythm, or its beat's class or symbol. A window has those of all its beats."""
    if config.annotation == RHYTHM:
        return labels_of_intervals(rows, annotations.rhythms, config)
    times = annotations.beat_seconds
    labels = annotations.symbols if config.annotation == SYMBOL else annotations.classes
    if rows.peaks is None:
        lists = label_spans_by_events(times, labels, rows.starts / config.rate, rows.x.shape[1] / config.rate)
        return RowLabels(lists, np.where(lists == "", UNLABELLED, ""))
    if not config.detect_peaks:
        return RowLabels(labels, np.full(len(labels), ""))
    matches = match_beats(rows.peaks, times)
    is_extra = matches == UNMATCHED
    missed = Counter(np.delete(labels, matches[~is_extra]).tolist())
    return RowLabels(np.where(is_extra, "", labels[matches]), np.where(is_extra, EXTRA_BEAT, ""), missed)
