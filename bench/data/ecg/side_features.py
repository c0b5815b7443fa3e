"""Turns the columns that `--features` names, such as age and sex, into numbers beside each of a record's rows."""

import re

import numpy as np

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.ecg.config import PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.cutting import DroppedError
from nas1d.bench.data.ecg.metadata import Metadata, RecordProfile
from nas1d.bench.data.labels.coded_values import AGE_NAME, OVER_89
from nas1d.bench.data.readers.names import is_named, visible

_YES_OR_NO = {"no": 0, "n": 0, "false": 0, "yes": 1, "y": 1, "true": 1}
_SEXES = {"m": 0, "male": 0, "man": 0, "f": 1, "female": 1, "woman": 1}  # the numbers are PTB-XL's
_UNKNOWN = ("", "-", "u", "unk", "unknown", "none")
_OTHER_SEXES = ("o", "x", "other", "undifferentiated", "unspecified")
_HIDDEN_AGE = rf"{OVER_89}|(89|90) ?\+|3(0\d|1[01])(\.\d*)?"  # databases make those over 89 about 300 years old
_HIDDEN_YEARS = 90
_MAX_VALUE = 1e30


def with_record_features(
    features: Floats | None, rows: int, config: PreprocessingConfig, metadata: Metadata
) -> Floats | None:
    """Return the rows' own features followed by their record's, with NaN for a gap, or None if there are none."""
    if not config.features:
        return features
    values = np.array([_number(name, metadata) for name in config.features], np.float32)
    columns = np.tile(values, (rows, 1))
    return columns if features is None else np.concatenate([features, columns], axis=1)


def _number(name: str, metadata: Metadata) -> float:
    """Return a field as a number. The code never depends on the other records, so that a model can repeat it."""
    profile = RecordProfile(metadata, RecordSelection(label=name))
    if is_named(name, AGE_NAME) and re.fullmatch(_HIDDEN_AGE, visible(profile[name]).lower()):
        return _HIDDEN_YEARS
    cell = visible(profile.label).lower()  # as a label, an age is in years
    is_sex = is_named(name, "(patient)?(sex|gender)")
    if cell in _UNKNOWN or (is_sex and cell in _OTHER_SEXES):
        return np.nan
    try:
        value = float((_SEXES if is_sex else _YES_OR_NO).get(cell, cell))
    except ValueError:
        value = np.inf
    if abs(value) > _MAX_VALUE:
        raise DroppedError(f"its {name} is not a number")
    return value
