"""Marks the samples of a lead that are missing, flat, clipped or nothing but mains hum."""

import numpy as np

from nas1d.bench.data.arrays import Floats, Mask
from nas1d.bench.data.ecg.detectors.hum import may_have_only_hum, only_hum
from nas1d.bench.data.ecg.leads import MILLIVOLTS, Lead

HUM = "only mains hum"
MISSING = "missing signal"

_FLAT_SECONDS = 2.0
_FLAT_MILLIVOLTS = 0.005  # of standard deviation: a loose electrode still picks up noise
_CLIPPED_RUN = 3
_MAX_PADDING_SECONDS = 0.2  # some devices repeat the last sample to fill a record, and it may be the highest or lowest
_TOP_SHARE = 0.1
_MAX_SCREENED_VALUES = 2**19


def bad_samples_by_lead(leads: list[Lead]) -> list[dict[str, Mask]]:
    """Return `bad_samples` of each lead. Most leads are sound, which is far quicker to see in all of them at once."""
    length, rate = len(leads[0].samples), leads[0].rate
    are_alike = all((len(lead.samples), lead.rate) == (length, rate) and not lead.sources for lead in leads)
    if not are_alike or length * len(leads) > _MAX_SCREENED_VALUES:
        return list(map(bad_samples, leads))
    doubtful = _may_have_faults(np.stack([lead.samples for lead in leads]), rate)
    return [bad_samples(lead) if is_doubtful else {} for lead, is_doubtful in zip(leads, doubtful, strict=True)]


def _may_have_faults(x: Floats, rate: float) -> Mask:
    """Return, for leads x samples, a mask that includes every lead in which `_sample_faults` finds a fault."""
    if not np.isfinite(x).all():
        return np.ones(len(x), bool)
    repeats = x[:, 1:] == x[:, :-1]
    # A flat stretch covers one of these pieces wholly.
    piece = max(1, int(_FLAT_SECONDS * rate / 2) - 1)
    pieces = repeats[:, : repeats.shape[1] // piece * piece].reshape(len(x), -1, piece)
    is_flat = pieces.all(axis=2).any(axis=1) | (x.std(axis=1) < 2 * _FLAT_MILLIVOLTS) | (_FLAT_SECONDS * rate < 2)
    on_a_limit = (x == x.max(axis=1, keepdims=True)) | (x == x.min(axis=1, keepdims=True))
    is_clipped = (repeats & on_a_limit[:, 1:]).sum(axis=1) >= _CLIPPED_RUN - 1
    return np.asarray(is_flat | is_clipped | may_have_only_hum(x, rate))


def missing_samples(lead: Lead) -> dict[str, Mask]:
    """Return where the lead's samples are missing, in the form that `bad_samples` has."""
    missing = ~np.isfinite(lead.samples)
    return {MISSING: missing} if missing.any() else {}


def bad_samples(lead: Lead) -> dict[str, Mask]:
    """Return where the lead has each of its faults. A computed lead has those of its sources too."""
    faults = _sample_faults(lead)
    for source in lead.sources:
        for fault, mask in _sample_faults(source).items():
            faults[fault] = faults[fault] | mask if fault in faults else mask
    return faults


def _sample_faults(lead: Lead) -> dict[str, Mask]:
    """Return a mask for each fault that the lead's own samples have."""
    x, missing = lead.samples, ~np.isfinite(lead.samples)
    if missing.all():
        return {MISSING: missing}
    known = x[~missing]
    if not np.ptp(known) or (lead.unit == MILLIVOLTS and known.std() < _FLAT_MILLIVOLTS):
        return {"flat signal": np.ones(len(x), bool)}
    lengths = np.diff(np.flatnonzero(np.r_[True, x[1:] != x[:-1], True]))
    run = np.repeat(lengths, lengths)
    may_be_clipped = run >= _CLIPPED_RUN
    if lengths[-1] <= _MAX_PADDING_SECONDS * lead.rate:
        may_be_clipped[-lengths[-1] :] = False
    faults = {
        MISSING: missing,
        "flat signal": run >= _FLAT_SECONDS * lead.rate,
        HUM: only_hum(lead),
        "clipped signal": may_be_clipped & np.isin(x, [_clipping_level(known), -_clipping_level(-known)]),
    }
    return {fault: mask for fault, mask in faults.items() if mask.any()}


def _clipping_level(x: Floats) -> np.float32:
    """Return the highest value if more samples sit on it than just below it, as no rounded peak has; else NaN."""
    top = x.max()
    band = top - _TOP_SHARE * (top - x.min())
    on_it, in_band = np.count_nonzero(x == top), np.count_nonzero(x >= band)
    # Where most samples are, it is the baseline.
    return np.float32(top if in_band < 2 * on_it and 2 * in_band < len(x) else np.nan)
