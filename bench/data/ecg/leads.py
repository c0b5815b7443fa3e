"""Handles a record's leads: their names and units, and the limb leads that follow from others."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats
from nas1d.bench.data.readers.names import bare

MILLIVOLTS = "mV"
STANDARD_LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")

# The prefixes of volts. After the Greek mu come the forms that it takes in DOS, Shift JIS and wrongly decoded text.
_MILLIVOLTS_IN = {
    "": 1e3,
    "m|milli": 1.0,
    "u|micro|\u03bc|\xe6|\x83\xea|\xe2\u03bc|\ufffd": 1e-3,
    "n|nano": 1e-6,
}
# Einthoven's and Goldberger's equations, as the weights of leads I and II.
_LIMB_WEIGHTS = {"iii": (-1, 1), "avr": (-0.5, -0.5), "avl": (1, -0.5), "avf": (-0.5, 1)}
_CACHED_NAMES = 1024  # every record repeats the same few names and units


@dataclass(frozen=True)
class Lead:
    """Holds one channel of a record."""

    name: str
    samples: Floats  # NaN where missing
    rate: float
    unit: str  # every voltage is in mV; empty if the file does not say
    # For each pause in the recording, the first sample after it and that sample's time in seconds.
    resumptions: tuple[tuple[int, float], ...] = ()
    sources: tuple["Lead", ...] = ()  # the leads that it was computed from

    def named(self, name: str) -> "Lead":
        """Return the lead under this name."""
        return self if name == self.name else replace(self, name=name)

    def part(self, first: int, end: int) -> "Lead":
        """Return the samples from `first` to `end`, which have no pause between them."""
        sources = tuple(source.part(first, end) for source in self.sources)
        return replace(self, samples=self.samples[first:end], resumptions=(), sources=sources)


@lru_cache(_CACHED_NAMES)
def lead_key(name: str) -> str:
    """Return the name that leads are compared by: Lead I, ECG I and MDC_ECG_LEAD_I are all I."""
    return re.sub(r"^(mdc)?(e[ck]g)?(lead)?", "", bare(name)) or bare(name)


@lru_cache(_CACHED_NAMES)
def is_ecg(name: str) -> bool:
    """Return whether a channel's name says that it is an ECG lead."""
    return re.search(r"e[ck]g|^lead|^(ml)?i{1,3}$|^av[rlf]$|^(v|mcl)\d?r?$", bare(name)) is not None


@lru_cache(_CACHED_NAMES)
def _millivolts_in(unit: str) -> float | None:
    """Return how many millivolts the unit is, or None if it is no voltage."""
    spelled = unit.strip().casefold()
    factors = (factor for prefix, factor in _MILLIVOLTS_IN.items() if re.fullmatch(f"({prefix})v(olts?)?", spelled))
    return next(factors, None)


def scaled_lead(
    name: str, values: NDArray[Any], *, rate: float, unit: str, gain: float = 1.0, offset: float | None = None
) -> Lead:
    """Return the lead whose samples are `values * gain + offset` in this unit. A voltage is converted to mV."""
    millivolts = _millivolts_in(unit)
    factor = millivolts or 1.0
    samples = values * (gain * factor)
    if offset is not None:
        samples += offset * factor
    return Lead(name, samples.astype(np.float32, copy=False), rate=float(rate), unit=MILLIVOLTS if millivolts else unit)


def by_key(leads: list[Lead]) -> dict[str, Lead]:
    """Return the leads by `lead_key`, each with a name of its own."""
    named: dict[str, Lead] = {}
    for lead in leads:
        # The Cabrera order shows aVR upside down.
        if re.search(r"(^|\s)-\s?avr$", lead.name.casefold()):
            lead = replace(lead, name="aVR", samples=-lead.samples)
        key = lead_key(lead.name)
        # Holter files often give every channel the same name.
        name = f"{lead.name} {len(named) + 1}".strip() if key in named or not key else lead.name
        named[lead_key(name)] = lead.named(name)
    return named


def find_lead(leads: Mapping[str, Lead], key: str) -> Lead | None:
    """Return a stored lead, or compute III, aVR, aVL or aVF from I and II, since many devices store only those two."""
    if key in leads or key not in _LIMB_WEIGHTS:
        return leads.get(key)
    first, second = leads.get("i"), leads.get("ii")
    if not (first and second and first.unit == second.unit == MILLIVOLTS):
        return None
    if (first.rate, len(first.samples)) != (second.rate, len(second.samples)):
        return None
    weights = np.array(_LIMB_WEIGHTS[key], np.float32)
    samples = weights[0] * first.samples + weights[1] * second.samples
    name = next(name for name in STANDARD_LEADS if bare(name) == key)
    return replace(first, name=name, samples=samples, sources=(first, second))
