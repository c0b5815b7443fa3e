"""How records become rows, and which records do."""

from dataclasses import dataclass

from nas1d.bench.data.conditions import Condition
from nas1d.strategies.errors import InputError

BEAT_RATE = 500.0
BEAT_BAND = (0.7, 45.0)
BMI, BMI_CLASS = "bmi", "bmi_class"


@dataclass(frozen=True)
class Recipe:
    """Times are in seconds and frequencies in Hz. What is left empty is taken from the records."""

    beats: bool = False
    leads: tuple[str, ...] = ()  # R-peaks are found in the first
    units: tuple[str, ...] = ()
    rate: float = 0.0
    band: tuple[float, ...] | None = None  # () is no filter; by default only beats are filtered
    before: float = 0.2
    after: float = 0.4
    window: float | None = None
    most_bad: float = 0.005  # the share of a row's samples that may be missing, flat or clipped
    annotator: str | None = None  # the extension of WFDB files that give the beats and their labels

    def check(self) -> None:
        if self.band and self.band[1] >= self.rate / 2:
            raise InputError(f"at {self.rate:g} Hz the band must end below {self.rate / 2:g} Hz; give another --band")
        if self.row_length is not None and self.row_length < 2:
            raise InputError(f"at {self.rate:g} Hz a row would have under two samples; make it longer")

    @property
    def row_length(self) -> int | None:
        """None for whole records."""
        seconds = self.before + self.after if self.beats else self.window
        return None if seconds is None else round(seconds * self.rate)


@dataclass(frozen=True)
class Selection:
    """Columns are those of the labels table, or fields of the records themselves."""

    label: str | None = None
    group: str | None = None
    one_record_per_subject: bool = False
    adults: bool = False  # the user's word, for records with no age
    keep: tuple[Condition, ...] = ()
    exclude: tuple[Condition, ...] = ()
    test_where: Condition | None = None
    split: str | None = None  # a column that names each record's part

    @property
    def columns(self) -> list[str]:
        conditions = [*self.keep, *self.exclude, self.test_where]
        return [
            name for name in (self.label, self.group, self.split, *(one and one.column for one in conditions)) if name
        ]
