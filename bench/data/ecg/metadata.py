"""Derives a record's label, subject and part from its metadata, and decides whether it is excluded."""

import contextlib
import re
from collections.abc import Mapping
from datetime import date, datetime

from nas1d.bench.data.dataset import part_named
from nas1d.bench.data.ecg.config import BMI, BMI_CLASS, RecordSelection
from nas1d.bench.data.labels.coded_values import AGE_NAME, MAX_YEARS, OVER_89
from nas1d.bench.data.labels.targets import MULTILABEL
from nas1d.bench.data.readers.names import ERROR_CELLS, MISSING_KEY, bare, is_named, visible

Metadata = Mapping[str, str]  # the keys are in lower case, without spaces or punctuation

# The names under which a table may give each measure.
MEASURES = {
    "height": r"(body)?height(in)?(cm|m|in|inch|inches)?",
    "weight": r"(body)?weight(in)?(kg|lbs?|pounds)?",
    "age": r"age(in)?(years?|yrs?|y)?",
    "birthdate": r"birth(date|day)|dateofbirth|dob",
    "date": r"(ecg|exam|recording|record|acquisition|collection)?date(time)?",
}
_HEIGHT_RANGE_CM = (25, 250)
_WEIGHT_RANGE_KG = (0.3, 500)
_MIN_ADULT_BMI, _MIN_CHILD_BMI, _MAX_BMI = 12, 5, 100
_ADULT_YEARS = 18
# To hide who a patient is, databases move dates up to two centuries ahead, and make those over 89 about 300 years old.
_MAX_YEAR, HIDDEN_AGES = 2300, (299, 312)
_BMI_CLASSES = {"underweight": 18.5, "normal": 25, "overweight": 30, "obese": float("inf")}  # WHO's upper bounds
_MISSING = frozenset(MISSING_KEY)
_DAYS_IN_YEAR = 365.2425
# How each unit starts, and what it is in centimetres, kilograms or years.
_UNITS = {
    "height": {"cm": 1, "m": 100, "in": 2.54},
    "weight": {"kg": 1, "lb": 0.45359237, "pound": 0.45359237},
    "age": {"y": 1, "m": 1 / 12, "w": 7 / _DAYS_IN_YEAR, "d": 1 / _DAYS_IN_YEAR},
}


class RecordProfile:
    """Interprets a record's metadata, and adds BMI and its class where they can be derived."""

    def __init__(self, metadata: Metadata, selection: RecordSelection) -> None:
        self._metadata = {name: cell for name, cell in metadata.items() if cell.lower() not in _MISSING}
        self._selection = selection
        self._cells = metadata
        self._impossible: list[str] = []
        self._years: float | None = None
        if not selection.as_published:
            self._derive_measures()

    def _derive_measures(self) -> None:
        """Work out the age and the BMI, and note what is impossible."""
        height = self._size("height", possible=_HEIGHT_RANGE_CM)
        weight = self._size("weight", possible=_WEIGHT_RANGE_KG)
        self._years = self._age()
        if height and weight:
            self._metadata.setdefault(BMI, f"{weight / (height / 100) ** 2:.2f}")
        bmi = _quantity(self[BMI], units={})
        min_bmi = _MIN_CHILD_BMI if self._is_child else _MIN_ADULT_BMI
        if bmi is None:
            self._metadata.pop(BMI, None)
        elif not min_bmi <= bmi <= _MAX_BMI:
            self._impossible.append("impossible BMI")
        if bmi and self._is_adult and not self._impossible:
            self._metadata.setdefault(
                bare(BMI_CLASS), next(name for name, bound in _BMI_CLASSES.items() if bmi < bound)
            )

    def __getitem__(self, name: str | None) -> str:
        return self._metadata.get(bare(name), "") if name else ""

    @property
    def label(self) -> str:
        """Return the label. An age is converted to years, and an age that is only a code gives no label."""
        cell = self[self._selection.label]
        if not is_named(self._selection.label or "", AGE_NAME):
            return cell
        years = _years(cell)
        if years is None:
            return cell
        if not 0 <= years <= MAX_YEARS:
            return ""
        has_unit = cell[-1].isalpha()
        return f"{years:.4g}" if has_unit else cell

    def quantity(self, name: str) -> float | None:
        """Return a cell as a number, or None if it is none. Ages are in years, heights in cm and weights in kg."""
        if is_named(name, AGE_NAME):
            return _years(self[name])
        kind = next((kind for kind in ("height", "weight") if is_named(name, MEASURES[kind])), None)
        return _measured(kind, bare(name), self[name]) if kind else _quantity(self[name], units={})

    @property
    def subject(self) -> str:
        """Return the subject's key, which is empty if it is not known."""
        return self[self._selection.group or "subject"]

    @property
    def part(self) -> str:
        """Return the part of the split that the record belongs to."""
        if where := self._selection.test_where:
            return "test" if where.holds(self[where.column]) else "train"
        return part_named(self[self._selection.split]) or "train"

    @property
    def exclusion_reason(self) -> str | None:
        """Return why the record is left out, or None if it is used."""
        selection = self._selection
        for name in selection.columns:
            if not self[name] and name not in selection.by and self._cells.get(bare(name), "").lower() in ERROR_CELLS:
                return f"a spreadsheet's error as its {name}"
        for condition in selection.keep:
            if not condition.holds(self[condition.column]):
                return f"excluded unless {condition.redacted}"
        for condition in selection.exclude:
            if condition.holds(self[condition.column]):
                return f"excluded as {condition.redacted}"
        if self._impossible:
            return self._impossible[0]
        if selection.label and not self.label and not self._has_empty_list:
            return self._why_unlabelled(bare(selection.label))
        if not self.subject and not selection.one_record_per_subject:
            return "no subject"
        return None

    @property
    def _has_empty_list(self) -> bool:
        """Return whether a table says that the record has none of the labels. A benchmark leaves such records out."""
        selection = self._selection
        is_empty = self._cells.get(bare(selection.label or "")) == ""
        return is_empty and selection.task == MULTILABEL and not selection.as_published

    @property
    def _is_child(self) -> bool:
        return self._years is not None and self._years < _ADULT_YEARS

    @property
    def _is_adult(self) -> bool:
        if self._years is not None:
            return not self._is_child
        # An age that is given and cannot be read, such as 10-15, is no adult's.
        return self._selection.adults and not self._measure("age")[1]

    def _why_unlabelled(self, label: str) -> str:
        if self[label]:
            return "a code for its age, as 300 is for over 89"
        if label not in (BMI, bare(BMI_CLASS)):
            return "no label"
        if not self[BMI]:
            return "no height or weight"
        if self._is_child:
            return "a child, whose BMI class depends on age (give it in a column bmi_class)"
        return "no age, so perhaps a child (--adults says that all are adults)"

    def _measure(self, kind: str) -> tuple[str, str]:
        """Return the name and cell of a measure. The last one wins, because a table's come after the record's own."""
        matches = [(name, cell) for name, cell in self._metadata.items() if re.fullmatch(MEASURES[kind], name)]
        return matches[-1] if matches else ("", "")

    def _size(self, kind: str, possible: tuple[float, float]) -> float | None:
        """Return the height in cm or the weight in kg. One outside the possible range is noted and gives None."""
        size = _measured(kind, *self._measure(kind))
        if size is None:
            return None
        if possible[0] <= size <= possible[1]:
            return size
        self._impossible.append(f"impossible {kind}")
        return None

    def _age(self) -> float | None:
        """Return the age in years, as stated or else from the dates. Impossible dates are noted."""
        births = _dates(self._measure("birthdate")[1])
        days = _dates(self._measure("date")[1])
        spans = [(day - birth).days / _DAYS_IN_YEAR for birth in births or () for day in days or ()]
        possible = [years for years in spans if 0 <= years <= MAX_YEARS or HIDDEN_AGES[0] < years < HIDDEN_AGES[1]]
        stated = _years(self._measure("age")[1])
        if births == [] or days == [] or (spans and not possible) or (stated or 0) < 0:
            self._impossible.append("impossible dates")
        return min(possible, default=None) if stated is None else stated


def _measured(kind: str, name: str, cell: str) -> float | None:
    """Return a height in cm or a weight in kg, from a cell and the name of its column."""
    named = re.search(r"(in|inch|inches|lbs?|pounds)$", name)
    size = _quantity(cell, _UNITS[kind], default_unit=named[0] if named else "")
    is_in_metres = kind == "height" and size is not None and size < 3
    return size * 100 if size and is_in_metres else size


def _years(cell: str) -> float | None:
    """Return an age in years. A text that says "over 89" gives the code that databases use for it."""
    return HIDDEN_AGES[0] if re.match(OVER_89, visible(cell).lower()) else _quantity(cell, _UNITS["age"])


def _quantity(cell: str, units: Mapping[str, float], default_unit: str = "") -> float | None:
    """Return a cell's number multiplied by its unit's factor, or None if it is no number in a known unit."""
    match = re.fullmatch(
        r"([-+]?(?:[0-9]+(?:[.,][0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?) ?([a-z]*)\.?", visible(cell).lower()
    )
    if not match:
        return None
    unit = match[2] or default_unit
    number = float(match[1].replace(",", "."))
    if not unit:
        return number
    return next((number * factor for start, factor in units.items() if unit.startswith(start)), None)


def _dates(cell: str) -> list[date] | None:
    """Return every way to read a date, or None if its form is not known. A date that does not exist has none.

    01/02/2020 has two readings, which matter only if both are impossible.
    """
    day = re.sub(r"[-.]", "/", re.split(r"(?<=\d)T(?=\d)| ", cell)[0])
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)(\d{4,6})?$", r"\1/\2/\3", day)
    day = re.sub(r"^(\d\d?)([A-Za-z]{3})(\d+)$", r"\1/\2/\3", day)
    if short := re.fullmatch(r"(\d\d?/\w{1,3}/)(\d\d)", day):
        readings = (reading for century in ("19", "20") for reading in _dates(short[1] + century + short[2]) or ())
        return [reading for reading in readings if reading.year <= date.today().year]
    if not re.fullmatch(r"\d+/\w{1,3}/\d+", day):
        return None
    dates = []
    for form in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%b/%Y"):
        with contextlib.suppress(ValueError):
            dates.append(datetime.strptime(day, form).date())
    return [reading for reading in dates if reading.year <= _MAX_YEAR]
