"""Resamples, filters and cuts one record into rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import pairwise
from statistics import mode

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from nas1d.bench.data.arrays import MAX_VALUES, Floats, Indices, Mask, Texts
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.context import FEATURE_NAMES, interval_features, with_typical_beat
from nas1d.bench.data.ecg.detectors.peaks import MIN_RATE, find_peaks
from nas1d.bench.data.ecg.detectors.quality import HUM, MISSING, bad_samples_by_lead, missing_samples
from nas1d.bench.data.ecg.formats.records import Record
from nas1d.bench.data.ecg.leads import Lead, find_lead, lead_key
from nas1d.bench.data.gaps import fill_channel

INCOMPLETE_BEAT = "incomplete beat"
_FILTER_PERIODS = 3.3  # of the band's lowest edge; with a Hamming window the slope is then as wide as that edge is high
_MAX_UNREAD_SHARE = 0.1  # of a row


class DroppedError(Exception):
    """Says why a whole record is left out. It names no value of the patient's, because it is saved."""

    def __init__(self, reason: str, lead: str = "") -> None:
        super().__init__(reason)
        self.lead = lead  # the one whose signal is at fault, if any


@dataclass(frozen=True)
class RecordRows:
    """Holds the rows that were cut from one record, and what is wrong with each."""

    x: Floats  # every row, valid or not
    faults: Texts  # for each row; empty where there is none
    starts: Indices  # each row's first sample, at the config's rate
    faulty_leads: Texts  # for each row, the lead that has its fault, if one does
    peaks: NDArray[np.float64] | None = None  # the time of each beat's R-peak, in seconds
    features: Floats | None = None  # rows x features: the intervals around each beat, if the config has context


def valid_rows(rows: RecordRows) -> Mask:
    """Return which rows have no fault. If there are none, raise `DroppedError` with the commonest fault."""
    is_valid = np.asarray(rows.faults == "")
    if is_valid.any():
        return is_valid
    if not len(rows.faults):
        raise DroppedError("no beat found")
    fault = mode(rows.faults.tolist())
    raise DroppedError(fault, lead=mode(rows.faulty_leads[rows.faults == fault].tolist()))


def chosen_leads(record: Record, config: PreprocessingConfig) -> list[Lead]:
    """Return the record's leads that the config names, in its order, or raise `DroppedError`."""
    leads = []
    for name, unit in zip(config.leads, config.units, strict=True):
        lead = find_lead(record.leads, lead_key(name))
        if lead is None or not len(lead.samples):
            raise DroppedError(f"no {config.lead_word} {name}{record.advice}")
        if lead.unit != unit or (config.ecg and not unit):
            raise DroppedError(f"{config.lead_word} {name} is not in {unit or 'a physical unit'}{record.advice}")
        leads.append(lead.named(name))
    return leads


def cut_record(
    leads: list[Lead], config: PreprocessingConfig, beats: Indices | None = None, unjudged: Collection[str] = ()
) -> RecordRows:
    """Return the leads resampled, filtered and cut into beats, windows or one whole row.

    `beats` are annotated R-peaks, as samples of the first lead. Without them, R-peaks are detected.
    `unjudged` names the leads whose quality does not matter.
    """
    if leads[0].resumptions:
        if beats is not None:
            raise DroppedError("paused while recording, so its annotations cannot be placed")
        return _cut_between_pauses(leads, config)
    length = min(round(len(lead.samples) * config.rate / lead.rate) for lead in leads)
    _check_size(length * len(leads))
    row_length = config.row_length or length
    if config.padded_from and length < config.padded_from:
        raise DroppedError(f"shorter than the {config.padded_from / config.rate:g} s that the model needs")
    if config.padded_from and length < row_length:
        whole_record = cut_record(leads, replace(config, window=None, padded_from=None))
        return replace(whole_record, x=np.pad(whole_record.x, ((0, 0), (0, row_length - length), (0, 0)), mode="edge"))
    if length < max(2, row_length):
        raise DroppedError("shorter than a row")
    judged = [lead for lead in leads if lead.name not in unjudged]
    # Other sensors may rest or saturate, and then that is the signal.
    found = iter(bad_samples_by_lead(judged) if judged and config.ecg else map(missing_samples, judged))
    bad_by_lead = [{} if lead.name in unjudged else next(found) for lead in leads]
    for lead, masks in zip(leads, bad_by_lead, strict=True):
        for fault, mask in masks.items():
            # Hum is still a signal, so the record stays if the config lets every sample be bad.
            if mask.all() and (fault != HUM or config.most_bad < 1):
                raise DroppedError(fault, lead=lead.name)
    filled = [_without_gaps(lead) for lead in leads]
    peaks = None
    if config.beats:
        peaks = (_detect_beats(filled[0], leads[0].rate) if beats is None else beats) / leads[0].rate
        starts = np.rint((peaks - config.before) * config.rate).astype(np.int64)
    else:
        starts = _window_starts(length, row_length, config)
    _check_size(len(starts) * row_length * len(config.channels or leads))
    faults = np.where((starts < 0) | (starts + row_length > length), INCOMPLETE_BEAT, "").astype(object)
    faulty_leads = np.full(len(starts), "", object)
    starts = np.clip(starts, 0, length - row_length)
    x = np.empty((len(starts), row_length, len(leads)), np.float32)
    for channel, (lead, samples) in enumerate(zip(leads, filled, strict=True)):
        filtered = _filtered(_resampled(samples, lead.rate, config.rate), config)
        if row_length == length:
            x[:, :, channel] = filtered[:length]
        else:
            x[:, :, channel] = np.lib.stride_tricks.sliding_window_view(filtered, row_length)[starts]
        if not bad_by_lead[channel]:
            continue
        # The bad samples are marked at the lead's own rate.
        first = np.minimum(starts * lead.rate / config.rate, len(samples)).astype(int)
        end = np.minimum((starts + row_length) * lead.rate / config.rate, len(samples)).astype(int)
        for fault, mask in bad_by_lead[channel].items():
            counts = np.r_[0, np.cumsum(mask)]
            has_fault = (counts[end] - counts[first] > config.most_bad * (end - first)) & (faults == "")
            faults[has_fault] = fault
            faulty_leads[has_fault] = lead.name
    rows = RecordRows(x=x, faults=faults.astype(str), starts=starts, faulty_leads=faulty_leads.astype(str), peaks=peaks)
    if config.context and peaks is not None:
        return replace(rows, x=with_typical_beat(x, rows.faults == ""), features=interval_features(peaks))
    return rows


def _window_starts(length: int, row_length: int, config: PreprocessingConfig) -> Indices:
    """Return the first sample of each window of a signal that is `length` samples long."""
    last = length - row_length
    step = config.stride * config.rate if config.stride else row_length
    # A stride need not be a whole number of samples, and rounding each start by itself lets no error build up.
    starts = np.rint(np.arange(last // step + 2) * step).astype(np.int64)
    starts = starts[starts <= last]
    if config.padded_from and last - starts[-1] > _MAX_UNREAD_SHARE * row_length:
        # A model reads a long record to its end, where a finding may be.
        return np.append(starts, last)
    return starts


def _check_size(values: int) -> None:
    if values > MAX_VALUES:
        raise DroppedError(f"over the limit of {MAX_VALUES:,} values")


def _cut_between_pauses(leads: list[Lead], config: PreprocessingConfig) -> RecordRows:
    """Cut each unbroken stretch by itself, so that no row and no filter reaches across a pause."""
    if not config.row_length:
        raise DroppedError("paused while recording, so it is not one row (cut it with --window or --beats)")
    bounds = [pairwise([0, *(first for first, _ in lead.resumptions), len(lead.samples)]) for lead in leads]
    times = [0.0, *(seconds for _, seconds in leads[0].resumptions)]
    pieces = []
    for seconds, *spans in zip(times, *bounds, strict=True):
        stretch = [lead.part(*span) for lead, span in zip(leads, spans, strict=True)]
        if round(len(stretch[0].samples) * config.rate / stretch[0].rate) < (config.padded_from or config.row_length):
            continue
        try:
            rows = cut_record(stretch, config)
        except DroppedError as error:  # the stretch is listed as one bad row
            rows = _bad_row(error, config)
        peaks = None if rows.peaks is None else rows.peaks + seconds
        pieces.append(replace(rows, starts=rows.starts + round(seconds * config.rate), peaks=peaks))
    if not pieces:
        raise DroppedError("shorter than a row between its pauses")
    names = [name for name, values in vars(pieces[0]).items() if values is not None]
    return RecordRows(**{name: np.concatenate([vars(rows)[name] for rows in pieces]) for name in names})


def _bad_row(error: DroppedError, config: PreprocessingConfig) -> RecordRows:
    """Return one row that stands for a stretch which gave none."""
    peaks = np.array([config.before]) if config.beats else None
    return RecordRows(
        x=np.zeros((1, config.row_length or 0, len(config.channels)), np.float32),
        faults=np.array([str(error)]),
        starts=np.zeros(1, np.int64),
        faulty_leads=np.array([error.lead]),
        peaks=peaks,
        features=np.full((1, len(FEATURE_NAMES)), np.nan, np.float32) if config.context else None,
    )


def _without_gaps(lead: Lead) -> Floats:
    samples, known = lead.samples, np.isfinite(lead.samples)
    if known.all():
        return samples
    if not known.any():
        raise DroppedError(MISSING, lead=lead.name)
    return fill_channel(np.where(known, samples, np.nan))


def _detect_beats(samples: Floats, rate: float) -> Indices:
    if rate < MIN_RATE:
        raise DroppedError(f"sampled below {MIN_RATE:g} Hz, too slowly to find beats")
    peaks = find_peaks(samples, rate)
    if not len(peaks):
        raise DroppedError("no beat found")
    return peaks


def _resampled(samples: Floats, rate: float, target_rate: float) -> Floats:
    if rate == target_rate:
        return samples
    ratio = Fraction(target_rate / rate).limit_denominator(10_000)
    # The filter's ripple would turn a constant offset into a tone.
    level = samples.mean()
    shifted = signal.resample_poly(samples - level, ratio.numerator, ratio.denominator, padtype="edge") + level
    return np.pad(shifted, (0, max(0, round(len(samples) * target_rate / rate) - len(shifted))), mode="edge")


def _filtered(samples: Floats, config: PreprocessingConfig) -> Floats:
    if not config.band:
        return samples
    kernel = _filter_kernel(config.band, config.rate)
    if config.band[0] > 0:
        samples = samples - samples.mean()
    # The kernel is symmetric and centred, so it shifts no wave in time.
    padded = np.pad(samples, len(kernel) // 2, mode="reflect")
    return np.asarray(signal.oaconvolve(padded, kernel, "valid"))


@cache
def _filter_kernel(band: tuple[float, ...], rate: float) -> Floats:
    """Return the coefficients of an FIR filter that passes the band."""
    edges = [edge for edge in band if edge]
    count = round(_FILTER_PERIODS * rate / min(edges[0], 5)) | 1  # an odd count has a centre
    return np.asarray(signal.firwin(count, edges, pass_zero=not band[0], fs=rate), np.float32)
