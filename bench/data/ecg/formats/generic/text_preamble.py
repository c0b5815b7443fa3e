"""Reads the lines above a text record's samples, such as a watch's `Sample Rate,512 hertz`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nas1d.bench.data.ecg.formats.generic.channels import UNIT_NAME, VOLTAGE
from nas1d.bench.data.readers.names import SUBJECT, is_named, visible
from nas1d.bench.data.readers.rates import rate_of_titles

_FIELD = re.compile(r"([^,;\t|:=]+)[,;\t|:=](.*)")
_HERTZ = re.compile(r"(?i)(\d+(?:[.,]\d+)?) ?(?:hz|hertz)")
_OTHER_FREQUENCY = r".*(filter|pass|notch|mains|line|power|band|cut|netz|hpf|lpf).*"
_STANDARD_FIELDS = {SUBJECT: "subject", "record(ed|ing)date": "date", "dateofbirth": "birth_date"}


@dataclass(frozen=True)
class Preamble:
    """Holds what the lines above the samples state."""

    fields: dict[str, str]
    rate: float | None
    unit: str
    lead: str  # the name of the only lead


def read_preamble(lines: Sequence[str], has_decimal_commas: bool) -> Preamble:
    """Return what the lines state. A watch writes them in its owner's language, so values count more than names."""
    fields = {}
    for match in filter(None, map(_FIELD.fullmatch, lines)):
        name, value = (visible(part).strip(" \"',;|") for part in match.groups())
        fields[next((usual for pattern, usual in _STANDARD_FIELDS.items() if is_named(name, pattern)), name)] = value
    units = (value for name, value in fields.items() if is_named(name, UNIT_NAME) or _is_voltage(value))
    # As in "Ableitung,Ableitung I".
    leads = (
        value.removeprefix(f"{name} ")
        for name, value in fields.items()
        if is_named(name, "lead|channel") or re.fullmatch(rf"{re.escape(name)} I+", value)
    )
    rate = rate_of_titles(lines) or _rate_in_hertz(fields, has_decimal_commas)
    return Preamble(fields, rate, unit=next(units, ""), lead=next(leads, ""))


def _is_voltage(value: str) -> bool:
    return len(value) > 1 and re.fullmatch(VOLTAGE, value) is not None


def _rate_in_hertz(fields: dict[str, str], has_decimal_commas: bool) -> float | None:
    """Return the only frequency that is no filter's."""
    matches = [_HERTZ.fullmatch(value) for name, value in fields.items() if not is_named(name, _OTHER_FREQUENCY)]
    numbers = [match[1] for match in matches if match]
    if len(numbers) != 1:
        return None
    # 1,000 and 512,469 are told apart by how the samples are written.
    is_thousands = not has_decimal_commas and re.fullmatch(r"\d,\d{3}", numbers[0])
    return float(numbers[0].replace(",", "" if is_thousands else ".")) or None
