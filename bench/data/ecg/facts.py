"""Judges a record by what is known about it, and gives its label and subject."""

import contextlib
import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from nas1d.bench.data.ecg.recipe import BMI, BMI_CLASS, Selection
from nas1d.bench.data.names import MISSING_KEY, bare

Facts = Mapping[str, str]  # by their bare names

# The names under which a table may give these.
MEASURES = {
    "height": r"(body)?height(in)?(cm|m|in|inch|inches)?",
    "weight": r"(body)?weight(in)?(kg|lbs?|pounds)?",
    "age": r"age(in)?(years?|yrs?|y)?",
    "birthdate": r"birth(date|day)|dateofbirth|dob",
    "date": r"(ecg|exam|recording|record|acquisition|collection)?date(time)?",
}
_CENTIMETRES, _KILOGRAMS, _ADULT_BMI, _MOST_YEARS, _ADULT_YEARS = (25, 250), (0.3, 500), (12, 100), 125, 18
_BMI_CLASSES = {"underweight": 18.5, "normal": 25, "overweight": 30, "obese": float("inf")}  # WHO's upper bounds
_DAYS_IN_YEAR = 365.2425


class Profile:
    """A record's facts, with BMI and its class where they can be derived."""

    def __init__(self, facts: Facts, selection: Selection) -> None:
        self._facts = {name: cell for name, cell in facts.items() if cell.lower() not in MISSING_KEY}
        self._selection = selection
        self._impossible: list[str] = []
        height, weight = self._size("height", _CENTIMETRES), self._size("weight", _KILOGRAMS)
        self._years = self._age()
        if height and weight:
            bmi = weight / (height / 100) ** 2
            if bmi > _ADULT_BMI[1] or (bmi < _ADULT_BMI[0] and not self._is_child):
                self._impossible.append("impossible BMI")
            self._facts.setdefault(BMI, f"{bmi:.2f}")
        known_adult = selection.adults if self._years is None else not self._is_child
        if known_adult and (index := _number(self[BMI])):
            name = next(name for name, bound in _BMI_CLASSES.items() if index < bound)
            if not self._impossible:
                self._facts.setdefault(bare(BMI_CLASS), name)

    def __getitem__(self, name: str | None) -> str:
        return self._facts.get(bare(name), "") if name else ""

    @property
    def label(self) -> str:
        return self[self._selection.label]

    @property
    def subject(self) -> str:
        return self[self._selection.group or "subject"]

    @property
    def objection(self) -> str | None:
        """Why the record is left out, if it is."""
        selection = self._selection
        objections = [f"excluded unless {one}" for one in selection.keep if not one.holds(self[one.column])]
        objections += [f"excluded as {one}" for one in selection.exclude if one.holds(self[one.column])]
        objections += self._impossible
        if selection.label and not self.label:
            objections.append(self._why_unlabelled(bare(selection.label)))
        if not self.subject and not selection.one_record_per_subject:
            objections.append("no subject")
        return objections[0] if objections else None

    @property
    def _is_child(self) -> bool:
        return self._years is not None and self._years < _ADULT_YEARS

    def _why_unlabelled(self, label: str) -> str:
        if label not in (BMI, bare(BMI_CLASS)):
            return "no label"
        if not self[BMI]:
            return "no height or weight"
        if self._is_child:
            return "a child, whose BMI class depends on age (give it in a column bmi_class)"
        return "no age, so perhaps a child (--adults says that all are adults)"

    def _measure(self, kind: str) -> tuple[str, str]:
        """The name and cell of the last fact of this kind: a table's come after the record's own."""
        found = [(name, cell) for name, cell in self._facts.items() if re.fullmatch(MEASURES[kind], name)]
        return found[-1] if found else ("", "")

    def _size(self, kind: str, possible: tuple[float, float]) -> float | None:
        name, cell = self._measure(kind)
        if not cell:
            return None
        size = _number(cell) or 0.0
        if name.endswith(("in", "inch", "inches")):
            size *= 2.54
        elif name.endswith(("lb", "lbs", "pounds")):
            size *= 0.45359237
        elif kind == "height" and size < 3:
            size *= 100
        if possible[0] <= size <= possible[1]:
            return size
        self._impossible.append(f"impossible {kind}")
        return None

    def _age(self) -> float | None:
        cells = [self._measure(kind)[1] for kind in ("birthdate", "date")]
        births, days = map(_dates, cells)
        spans = [(day - birth).days / _DAYS_IN_YEAR for birth in births for day in days]
        possible = [years for years in spans if 0 <= years <= _MOST_YEARS]
        stated = _number(self._measure("age")[1])
        if (cells[0] and not births) or (cells[1] and not days) or (spans and not possible) or (stated or 0) < 0:
            self._impossible.append("impossible or unreadable dates")
        return min(possible, default=None) if stated is None else stated


def _number(cell: str) -> float | None:
    match = re.fullmatch(r"(-?[0-9]+(?:[.,][0-9]+)?(?:e[-+]?[0-9]{1,2})?) ?(?:cm|m|kg|y|years)?", cell.lower())
    return float(match[1].replace(",", ".")) if match else None


def _dates(cell: str) -> list[date]:
    """Every way to read a date that has passed. 01/02/2020 has two, which matter only if both are impossible."""
    day = re.sub(r"[-.]", "/", re.split(r"[T ]", cell)[0])
    forms = ["%Y%m%d"] if len(day) == 8 and day.isdigit() else ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y"]
    dates = []
    for form in forms:
        with contextlib.suppress(ValueError):
            dates.append(datetime.strptime(day, form).date())
    if short := re.fullmatch(r"(\d\d?/\d\d?/)(\d\d)", day):
        return [one for century in ("19", "20") for one in _dates(short[1] + century + short[2])]
    return [one for one in dates if one <= date.today() + timedelta(days=1)]
