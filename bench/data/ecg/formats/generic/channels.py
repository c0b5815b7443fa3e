"""Reads what a channel's name says, and fills in what a file leaves unsaid."""

import re
from dataclasses import dataclass, replace

from nas1d.bench.data.ecg.formats.file_defaults import UNKNOWN_UNIT, FileDefaults
from nas1d.bench.data.ecg.leads import Lead, scaled_lead
from nas1d.bench.data.readers.names import is_named, visible

VOLTAGE = r"(?i:(?:[mnu\N{GREEK SMALL LETTER MU}]|milli|micro)?v(?:olts?)?)"
UNIT_NAME = r"(physical|signal)?units?"

_UNIT_IN_BRACKETS = re.compile(r"(.*?)[ _]*[(\[]([^()\[\]]{1,20})[)\]]")
# A bare V may name a lead.
_UNIT_AT_END = re.compile(rf"(?:(.*?)[ _/]+(?:in )?)?((?!(?i:v)$){VOLTAGE})")
_NO_NAME = r"values?|amplitude|voltage|signal|data|"


@dataclass(frozen=True)
class Completion:
    """Holds a record's leads with nothing left unsaid, and what to tell the user about that."""

    leads: list[Lead]
    notes: tuple[str, ...] = ()  # what was assumed
    advice: str = ""  # to follow a message about a lead or a unit that the record lacks


def name_and_unit(title: str) -> tuple[str, str]:
    """Split a title such as `II (mV)` or `ecg_uV`. A name that says nothing, such as `value`, is left empty."""
    title = visible(title)
    match = _UNIT_IN_BRACKETS.fullmatch(title) or _UNIT_AT_END.fullmatch(title)
    name, unit = (match[1] or "", match[2].strip()) if match else (title, "")
    return "" if is_named(name, _NO_NAME) else name, unit


def completed(leads: list[Lead], defaults: FileDefaults) -> Completion:
    """Give the leads the rate, unit and names that they lack. Only the rate is never made up."""
    notes, lacking = [], {}
    if not leads[0].rate:
        if not defaults.rate:
            raise ValueError("it states no sampling rate; give it with --rate")
        notes.append(f"Files that state no rate are taken to be sampled at {defaults.rate:g} Hz (--file-rate).")
    if not defaults.unit and not all(lead.unit for lead in leads):
        lacking["unit"] = "--file-unit"
        notes.append("Files that state no unit are read as they are; --file-unit gives one.")
    names = [lead.name for lead in leads]
    if not any(names):
        if defaults.leads and len(defaults.leads) != len(leads):
            raise ValueError(f"--file-leads names {len(defaults.leads)} leads, and it has {len(leads)}; name each one")
        if not defaults.leads:
            lacking["leads"] = "--file-leads"
            notes.append("Files that name no channels are matched by their order; --file-leads names them.")
        names = list(defaults.leads) or names
    # With the count in each name, a model never takes the first three of six unnamed channels for its own.
    count = f" of {len(leads)}" if len(leads) > 1 else ""
    filled = [
        scaled_lead(
            name or f"channel {number}{count}",
            lead.samples,
            rate=lead.rate or defaults.rate or 0,
            unit=lead.unit or defaults.unit or UNKNOWN_UNIT,
        )
        for number, (name, lead) in enumerate(zip(names, leads, strict=True), 1)
    ]
    filled = [replace(new, resumptions=old.resumptions) for new, old in zip(filled, leads, strict=True)]
    advice = f" (the file does not state its {' or '.join(lacking)}; give {' and '.join(lacking.values())})"
    return Completion(filled, tuple(notes), advice if lacking else "")
