"""Reads a WFDB, EDF or vendor XML record, in physical units."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import wfdb
from ecgdatakit import FileParser

from nas1d.bench.data.arrays import MOST_VALUES, Floats, Indices, Texts
from nas1d.bench.data.names import bare

MILLIVOLTS = "mV"
FIELDS = ("subject", "birth_date", "date", "age", "sex", "height", "weight", "report", "severity")

_MILLIVOLTS_IN = {"v": 1e3, "mv": 1.0, "uv": 1e-3, "\N{GREEK SMALL LETTER MU}v": 1e-3, "nv": 1e-6}
_AAMI_CLASSES = {"N": "NLRej", "S": "AaJS", "V": "VE", "F": "F", "Q": "/fQ"}
_MOST_BYTES = {".hea": 10**8, ".xml": 10**8, ".edf": 10**9}


class UnreadableError(Exception):
    pass


@dataclass(frozen=True)
class Lead:
    name: str
    samples: Floats  # NaN where missing
    rate: float
    unit: str  # every voltage is in mV; empty if the file does not say


@dataclass(frozen=True)
class Record:
    leads: dict[str, Lead]  # by `lead_key`
    facts: dict[str, str]  # by their bare names


def lead_key(name: str) -> str:
    """Lead I, ECG I and MDC_ECG_LEAD_I are all I."""
    return re.sub(r"^(mdc)?(e[ck]g)?(lead)?", "", bare(name)) or bare(name)


def read_record(path: Path) -> Record:
    try:
        if path.stat().st_size > (most := _MOST_BYTES[path.suffix.lower()]):
            raise ValueError(f"it is over the limit of {most:,} bytes")
        with warnings.catch_warnings(action="ignore"):
            leads, facts = (_read_wfdb if path.suffix.lower() == ".hea" else _read_other)(path.absolute())
        if not all(0 < lead.rate < np.inf for lead in leads):
            raise ValueError("it has no sampling rate")
    except Exception as error:  # the libraries raise every kind, and one record must not cost the rest
        raise UnreadableError(f"{type(error).__name__}: {error}"[:300]) from error
    named: dict[str, Lead] = {}
    for lead in leads:
        key = lead_key(lead.name)
        # Holter files often give every channel the same name.
        name = f"{lead.name} {len(named) + 1}".strip() if key in named or not key else lead.name
        factor = _MILLIVOLTS_IN.get(lead.unit.strip().casefold())
        samples = np.asarray(lead.samples, np.float32) * np.float32(factor or 1)
        named[lead_key(name)] = Lead(name, samples, float(lead.rate), MILLIVOLTS if factor else lead.unit)
    return Record(named, {bare(name): str(value).strip() for name, value in facts.items() if value not in (None, "")})


def read_beats(path: Path, annotator: str) -> tuple[Indices, Texts]:
    """The annotated beats' places, and their AAMI classes."""
    try:
        marks = wfdb.read_annotations(path.absolute().with_suffix(""), annotator=annotator)
    except Exception as error:
        raise UnreadableError(f"{type(error).__name__}: {error}"[:300]) from error
    classes = {symbol: name for name, symbols in _AAMI_CLASSES.items() for symbol in symbols}
    labels = np.array([classes.get(symbol, "") for symbol in marks.symbol], str)
    return marks.sample[labels != ""], labels[labels != ""]


def _read_wfdb(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    header = wfdb.read_header(path)
    if (header.n_frames or 0) * header.n_signals > MOST_VALUES:
        raise ValueError(f"it is over the limit of {MOST_VALUES:,} values")
    record = wfdb.read_record(path, layout="uniform")
    about = record.metadata
    leads = [
        Lead(signal.name or "", samples, about.fs, signal.units or "")
        for signal, samples in zip(about.signals, record.signals.values.T, strict=True)
    ]
    pairs = (comment.partition(":") for comment in about.comments)
    fields = {name: value for name, _, value in pairs if value.strip().lower() not in ("", "unknown", "n/a", "nan")}
    return leads, {"date": about.base_date, "report": " ".join(about.comments)} | fields


def _without_calibration(leads: list[Lead]) -> list[Lead]:
    """Philips ends each lead with a square pulse of 1 mV, which is no part of the ECG."""
    ends = [np.flatnonzero(~np.isin(lead.samples, (0, 1)))[-1:] + 1 for lead in leads]
    end = np.concatenate(ends).max(initial=1)
    return [replace(lead, samples=lead.samples[:end]) for lead in leads]


def _read_other(path: Path) -> tuple[list[Lead], dict[str, Any]]:
    record = FileParser.parse(path)
    leads = [
        Lead(one.label, one.samples.astype(np.float32), one.sampling_rate, "" if one.is_raw else one.units)
        for one in record.leads
    ]
    if record.source_format == "sierra_xml":
        leads = _without_calibration(leads)
    person, reading = record.patient, record.interpretation
    # In plain EDF the patient field is free text, and often a name.
    subject = "" if record.source_format == "edf" or person.patient_id == "X" else person.patient_id
    report = "; ".join(
        filter(None, [*(" ".join(statement).strip() for statement in reading.statements), reading.severity])
    )
    facts = (subject, person.birth_date, record.recording.date, person.age, person.sex, person.height, person.weight)
    return leads, dict(zip(FIELDS, (*facts, report, reading.severity), strict=True))
