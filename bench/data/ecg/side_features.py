"""Turns the columns that `--features` names, such as age and sex, into numbers beside each of a record's rows."""

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import DroppedError
from nas1d.bench.data.ecg.metadata import HIDDEN_AGES, Metadata, RecordProfile
from nas1d.bench.data.labels.coded_values import AGE_NAME, MAX_YEARS
from nas1d.bench.data.readers.names import is_named, visible

_YES_OR_NO = {"no": 0, "n": 0, "false": 0, "yes": 1, "y": 1, "true": 1}
_SEXES = {"m": 0, "male": 0, "man": 0, "f": 1, "female": 1, "woman": 1}  # the numbers are PTB-XL's
_UNKNOWN = ("", "-", "u", "unk", "unknown", "none")
_OTHER_SEXES = ("o", "x", "other", "undifferentiated", "unspecified")
_HIDDEN_YEARS = 90  # for those who are only known to be over 89
_MAX_VALUE = 1e30


def with_record_features(
    features: Floats | None, rows: int, config: PreprocessingConfig, metadata: Metadata
) -> Floats | None:
    """Return the rows' own features followed by their record's, with NaN for a gap, or None if there are none."""
    if not config.features:
        return features
    profile = RecordProfile(metadata, RecordSelection())
    values = np.array([_number(name, profile) for name in config.features], np.float32)
    columns = np.tile(values, (rows, 1))
    return columns if features is None else np.concatenate([features, columns], axis=1)


def _number(name: str, profile: RecordProfile) -> float:
    """Return a field as a number. It never depends on the other records, so that a model can repeat it."""
    cell, is_sex = visible(profile[name]).lower(), is_named(name, "(patient)?(sex|gender)")
    if cell in _UNKNOWN or (is_sex and cell in _OTHER_SEXES):
        return np.nan
    value = (_SEXES if is_sex else _YES_OR_NO).get(cell, profile.quantity(name))
    if value is None or abs(value) > _MAX_VALUE:
        raise DroppedError(f"its {name} is not a number")
    if is_named(name, AGE_NAME) and not 0 <= value <= MAX_YEARS:
        return _HIDDEN_YEARS if HIDDEN_AGES[0] <= value < HIDDEN_AGES[1] else np.nan
    return value
