"""Cuts unlabelled records for a model. No record is excluded for its metadata, or for being a duplicate."""

from dataclasses import dataclass, field
from statistics import mode

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.cutting import INCOMPLETE_BEAT, DroppedError, chosen_leads, cut_record, valid_rows
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.formats.records import UnreadableError
from nas1d.bench.data.ecg.side_features import with_record_features


@dataclass(frozen=True)
class NewRecord:
    """Holds the valid rows of a record to predict on, or the reason why it has none."""

    key: str
    x: Floats = field(default_factory=lambda: np.empty((0, 0, 0), np.float32))
    starts: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    reason: str = ""  # why it has no rows
    detail: str = ""  # shown and never saved
    features: Floats | None = None  # rows x the config's `feature_names`, with NaN for a gap


def cut_new_record(config: PreprocessingConfig, entry: RecordEntry) -> NewRecord:
    """Read and cut one record. Beats are always detected, because a new record has no annotations."""
    try:
        record = entry.read()
        rows = cut_record(chosen_leads(record, config), config)
        features = with_record_features(rows.features, len(rows.x), config, entry.over(record.metadata))
        is_valid = valid_rows(rows)
        faults = rows.faults[~is_valid & (rows.faults != INCOMPLETE_BEAT)].tolist()
        if len(faults) > is_valid.sum():
            # A prediction for the little that is left would be taken for the whole record's.
            raise DroppedError(mode(faults))
    except UnreadableError as error:
        return NewRecord(entry.key, reason="unreadable", detail=str(error))
    except DroppedError as error:
        detail = f"{error} in {config.lead_word} {error.lead}" if error.lead else ""
        return NewRecord(entry.key, reason=str(error), detail=detail)
    features = None if features is None else features[is_valid]
    return NewRecord(entry.key, x=rows.x[is_valid], starts=rows.starts[is_valid], features=features)
