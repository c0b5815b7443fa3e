"""Reads a few records before the work starts, to complete the preprocessing config and find what is missing."""

import contextlib
from dataclasses import replace
from statistics import fmean, mode

from nas1d.bench.data.arrays import MAX_VALUES
from nas1d.bench.data.ecg.config import BEAT_BAND, BEAT_RATE, BMI, BMI_CLASS, PreprocessingConfig
from nas1d.bench.data.ecg.entries import Cohort
from nas1d.bench.data.ecg.formats.device_records import FIELDS
from nas1d.bench.data.ecg.formats.records import Record, UnreadableError
from nas1d.bench.data.ecg.leads import MILLIVOLTS, STANDARD_LEADS, Lead, find_lead, is_ecg, lead_key
from nas1d.bench.data.readers.names import bare, listed
from nas1d.strategies.core.errors import InputError

_STANDARD_NAMES = {lead_key(name): name for name in STANDARD_LEADS}
_MAX_TREND_RATE = 1.0
_MIN_REDUCED_RATE = 100.0
_MAX_SHARE_OF_LIMIT = 0.7
_MAX_RECORDS = 20
_MAX_VALUES = 10**7  # fewer records are read if they are long


def complete_preprocessing(cohort: Cohort, config: PreprocessingConfig) -> tuple[PreprocessingConfig, list[str]]:
    """Return the config with its leads, units, rate and filter filled in from a sample of the records, and notes."""
    records = _sample_records(cohort)
    _check_columns(cohort, records)
    if config.units:  # it is a model's or a benchmark's config, which is complete
        config.check()
        return config, []
    leads = {key: lead for record in records for key, lead in record.leads.items()}
    keys = list(map(lead_key, config.leads)) or _default_lead_keys(records, beats=config.beats)
    chosen = [_leads_by_key(record, keys) for record in records]
    for name in config.leads or keys:
        if not any(lead_key(name) in record_leads for record_leads in chosen):
            available = listed((lead.name for lead in leads.values()), 20)
            raise InputError(
                f"the records have no lead {_STANDARD_NAMES.get(name, name)}; give --lead, one of {available}"
            )
    units = [mode(record_leads[key].unit for record_leads in chosen if key in record_leads) for key in keys]
    # A record's rate is that of its fastest lead, so that none loses detail.
    rates = [max(lead.rate for lead in record_leads.values()) for record_leads in chosen if record_leads]
    default_rate, default_band = (BEAT_RATE, BEAT_BAND) if config.beats else (mode(rates), ())
    notes = list(dict.fromkeys(note for record in records for note in record.notes))
    if not config.rate and not config.beats and not (cohort.selection.keep or cohort.selection.exclude):
        lengths = [max(len(lead.samples) / lead.rate for lead in found.values()) for found in chosen if found]
        copies = config.window / config.stride if config.window and config.stride else 1
        default_rate = _rate_that_fits(default_rate, seconds=fmean(lengths) * copies * len(keys) * len(cohort.entries))
        if default_rate < mode(rates):
            notes.append(
                f"At their own {mode(rates):g} Hz the records would come to over {MAX_VALUES:,} values, "
                f"so they are resampled to {default_rate:g} Hz."
            )
    names = tuple(_STANDARD_NAMES.get(key) or leads[key].name for key in keys)
    seems_ecg = config.beats or MILLIVOLTS in units or any(map(is_ecg, names))
    config = replace(
        config,
        ecg=seems_ecg if config.ecg is None else config.ecg,
        leads=names,
        units=tuple(units),
        rate=config.rate or default_rate,
        band=default_band if config.band is None else config.band,
    )
    config.check()
    return config, notes


def _rate_that_fits(rate: float, seconds: float) -> float:
    """Return the rate or, if so many seconds of signal would not fit in the output, a whole fraction that does."""
    for divisor in range(1, int(rate // _MIN_REDUCED_RATE) + 1):
        # The seconds are an estimate, so a reduced rate leaves room.
        if seconds * rate / divisor <= MAX_VALUES * (1 if divisor == 1 else _MAX_SHARE_OF_LIMIT):
            return rate / divisor
    return min(rate, _MIN_REDUCED_RATE)


def _default_lead_keys(records: list[Record], beats: bool) -> list[str]:
    """Return the leads to use when the user names none: the commonest set, or Lead I for beats."""
    # Monitors store slow measurements, such as the heart rate, as records of their own beside the waveforms.
    waveforms = [record for record in records if any(lead.rate > _MAX_TREND_RATE for lead in record.leads.values())]
    commonest = mode(frozenset(record.leads) for record in waveforms or records)
    typical = next(record for record in records if record.leads.keys() == commonest)
    ordered = [key for key in _STANDARD_NAMES | typical.leads if key in commonest]
    # A marker channel has no unit. An ECG with none stays, so that it is refused by name.
    measured = [key for key in ordered if typical.leads[key].unit or is_ecg(typical.leads[key].name)]
    keys = measured or ordered
    return [lead_key("I")] if beats and len(keys) > 1 else keys


def _leads_by_key(record: Record, keys: list[str]) -> dict[str, Lead]:
    """Return those of the leads that the record has, or that can be computed from it."""
    leads = {key: find_lead(record.leads, key) for key in keys}
    return {key: lead for key, lead in leads.items() if lead}


def _sample_records(cohort: Cohort) -> list[Record]:
    """Return some readable records, spread over the whole cohort."""
    entries, records, values = cohort.entries, list[Record](), 0
    step = max(1, len(entries) // _MAX_RECORDS)
    for entry in (entry for start in range(step) for entry in entries[start::step]):
        with contextlib.suppress(UnreadableError):
            record = entry.read()
            if record.leads:
                records.append(record)
                values += sum(len(lead.samples) for lead in record.leads.values())
        if len(records) >= _MAX_RECORDS or values >= _MAX_VALUES:
            break
    if not records:
        try:
            entries[0].read()
        except UnreadableError as error:
            raise InputError(f"no record could be read; {entries[0].path}: {error}") from error
        raise InputError("no record has a signal; give a folder of records that hold waveforms")
    return records


def _check_columns(cohort: Cohort, records: list[Record]) -> None:
    """Refuse a selection that names an unknown column, or that leaves the subjects unknown."""
    selection = cohort.selection
    record_fields = {name for record in records for name in record.metadata}
    available = record_fields.union(*(entry.metadata for entry in cohort.entries))
    known = available | set(map(bare, (*FIELDS, BMI, BMI_CLASS)))
    for name in selection.columns:
        if bare(name) not in known:
            message = (
                f"{name!r} is neither a column of a --labels table nor a field of the records, "
                f"which have {listed(sorted(record_fields), 20) or 'none'}"
            )
            if cohort.columns:
                message += f"; the table has {listed(cohort.columns, 30)}"
            raise InputError(message)
    if not selection.one_record_per_subject and bare(selection.group or "subject") not in available:
        raise InputError(
            "the records' subjects are not known, and one person on both sides of a split makes scores too high; "
            "give a --labels table with --group COLUMN, or --one-record-per-subject if each record is another person's"
        )
