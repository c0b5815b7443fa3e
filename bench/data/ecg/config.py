"""Holds the settings that say how records become rows, and which records are used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from nas1d.bench.data.readers.names import bare
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.strategies.core.errors import InputError

BEAT_RATE = 500.0
BEAT_BAND = (0.7, 45.0)
BMI, BMI_CLASS = "bmi", "bmi_class"


@dataclass(frozen=True)
class PreprocessingConfig:
    """Says how a record is resampled, filtered and cut into rows.

    Times are in seconds and frequencies in Hz. What is left empty is taken from the records.
    The fields are stored under these names in prepared files and in models.
    """

    beats: bool = False
    leads: tuple[str, ...] = ()  # R-peaks are found in the first
    units: tuple[str, ...] = ()
    rate: float = 0.0
    band: tuple[float, ...] | None = None  # () is no filter; by default only beats are filtered
    before: float = 0.2
    after: float = 0.4
    window: float | None = None
    padded_from: int | None = None  # samples; a record that is this long, but shorter than a window, is padded
    most_bad: float = 0.005  # the share of a row's samples that may be missing, flat, clipped or only hum
    annotator: str | None = None  # the extension of WFDB files that give the beats and their labels

    @classmethod
    def stored(cls, saved: Mapping[str, Any] | None) -> "PreprocessingConfig | None":
        """Return the config that this JSON holds, or None for rows that were not cut from records."""
        if not saved or not saved.get("leads"):
            return None
        values: dict[str, Any] = {setting.name: saved[setting.name] for setting in fields(cls) if setting.name in saved}
        values.update({name: tuple(value) for name, value in values.items() if isinstance(value, list)})
        return cls(**values)

    def differences(self, other: "PreprocessingConfig") -> Iterator[tuple[str, str, str]]:
        """Yield each setting that makes the two configs' rows unlike: its name, this value and the other's."""
        other_settings = other._described_settings()
        for name, value in self._described_settings().items():
            if value.casefold() != other_settings[name].casefold():
                yield name, value, other_settings[name]

    def _described_settings(self) -> dict[str, str]:
        rows = f"windows of {self.window:g} s" if self.window else "whole records"
        if self.beats:
            rows = f"beats from {self.before:g} s before to {self.after:g} s after the R-peak"
        # Channels are put in order by name, but the first is the one whose peaks were found.
        leads = sorted(zip(self.leads, self.units, strict=False), key=lambda lead: bare(lead[0]))
        if self.beats:
            leads.sort(key=lambda lead: lead[0] != self.leads[0])
        return {
            "rows": rows,
            "leads": ", ".join(f"{name} in {unit}" for name, unit in leads),
            "rate": f"{self.rate:g} Hz",
            "filter": f"{self.band[0]:g}-{self.band[1]:g} Hz" if self.band else "none",
        }

    def check(self) -> None:
        """Raise `InputError` if the filter or the length of a row does not suit the rate."""
        if self.band and self.band[1] >= self.rate / 2:
            raise InputError(f"at {self.rate:g} Hz the band must end below {self.rate / 2:g} Hz; give another --band")
        if self.row_length is not None and self.row_length < 2:
            raise InputError(f"at {self.rate:g} Hz a row would have under two samples; make it longer")

    @property
    def row_length(self) -> int | None:
        """Return the number of samples in a row, or None if a row is a whole record."""
        seconds = self.before + self.after if self.beats else self.window
        return None if seconds is None else round(seconds * self.rate)


@dataclass(frozen=True)
class RecordSelection:
    """Says which records are used, and where their labels and subjects come from.

    A column is one of the labels table, or a field of the records themselves.
    """

    label: str | None = None
    group: str | None = None
    one_record_per_subject: bool = False
    adults: bool = False  # records that give no age count as adults'
    keep: tuple[Condition, ...] = ()
    exclude: tuple[Condition, ...] = ()
    test_where: Condition | None = None
    split: str | None = None  # a column that names each record's part
    positive: tuple[str, ...] = ()  # codes that make a label positive
    by: tuple[str, ...] = ()  # columns to keep, for scores by subgroup
    raw_labels: bool = False  # the labels stay as they are, to be mapped to a model's classes later
    task: str | None = None  # by default the labels decide it
    as_published: bool = False  # no record is dropped for its signal, for its measures or as a duplicate

    @cached_property
    def columns(self) -> list[str]:
        """Return the names of all the columns that the selection uses."""
        conditions = [*self.keep, *self.exclude, self.test_where]
        tested = [condition.column for condition in conditions if condition]
        return [name for name in (self.label, self.group, self.split, *self.by, *tested) if name]


@dataclass(frozen=True)
class Preparation:
    """Holds what `prepare` recorded about a file's rows. The fields are stored under these names."""

    recipe: PreprocessingConfig | None = None
    label: str | None = None
    positive: tuple[str, ...] = ()
    excluded: Mapping[str, int] = field(default_factory=dict)  # whole records, by reason
