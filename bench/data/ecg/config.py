"""Holds the settings that say how records become rows, and which records are used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nas1d.bench.data.ecg.context import FEATURE_NAMES, channel_names
from nas1d.bench.data.readers.names import bare
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.strategies.core.errors import InputError

BEAT_RATE = 500.0
BEAT_BAND = (0.7, 45.0)
BMI, BMI_CLASS = "bmi", "bmi_class"
RECORD_START = "record_start"  # the field that has the clock time of a record's first sample
# What an annotation file can label rows with: a beat's AAMI class, its own symbol, or the rhythm.
BEAT, SYMBOL, RHYTHM = ANNOTATIONS = ("beat", "symbol", "rhythm")
# A table of intervals counts from a record's start, in numbers or as h:mm:ss (elapsed), or gives times of day (clock).
SAMPLES, ELAPSED, CLOCK = "samples", "elapsed", "clock"
TIME_UNITS = ("s", "ms", "min", SAMPLES, ELAPSED, CLOCK)
MISSED_BEAT, EXTRA_BEAT = "missed by the detector", "detected, but not annotated"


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
    annotator: str | None = None  # the extension of WFDB files that give the rows' labels
    annotation: str | None = None  # one of ANNOTATIONS; by default beats have their class, and windows their rhythm
    detect_peaks: bool = False  # beats are cut at detected peaks, although the annotations give theirs
    intervals: bool = False  # a table of intervals gives the rows' labels
    min_share: float = 1.0  # of a window, that a rhythm or an interval must cover to label it
    stride: float | None = None  # from one window's start to the next; by default they do not overlap
    context: bool = False  # a beat has the intervals around it, and its difference from the typical beat
    features: tuple[str, ...] = ()  # the columns or fields that go beside each row
    ecg: bool | None = True  # in other signals only missing samples are faults; with None the leads decide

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
            "context": "on" if self.context else "off",
        }

    def check(self) -> None:
        """Raise `InputError` if the filter or the length of a row does not suit the rate."""
        if self.band and self.band[1] >= self.rate / 2:
            raise InputError(f"at {self.rate:g} Hz the band must end below {self.rate / 2:g} Hz; give another --band")
        if self.row_length is not None and self.row_length < 2:
            raise InputError(f"at {self.rate:g} Hz a row would have under two samples; make it longer")
        if self.stride is not None and self.stride * self.rate < 1 - 1e-9:
            raise InputError(f"at {self.rate:g} Hz a --stride must be {1 / self.rate:g}s or more, which is one sample")

    @property
    def channels(self) -> tuple[str, ...]:
        """Return the names of a row's channels."""
        return channel_names(self.leads) if self.context else self.leads

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Return the names of a row's side features."""
        return (*(FEATURE_NAMES if self.context else ()), *self.features)

    @property
    def has_row_labels(self) -> bool:
        """Return whether labels belong to single beats or windows, and not to whole records."""
        return self.annotator is not None or self.intervals

    @property
    def lead_word(self) -> str:
        """Return what messages call one signal of a record."""
        return "lead" if self.ecg else "channel"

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
    features: tuple[str, ...] = ()  # columns to give to the model beside each row
    annotator: str | None = None  # the extension of WFDB files; `label` is then one of ANNOTATIONS
    detect_peaks: bool = False
    intervals: Path | None = None  # a table of labelled stretches of time; `label` is then a column of it
    time_unit: str | None = None  # of that table, where the names of its columns do not say
    background: str | None = None  # the label of the time that it leaves out
    min_share: float | None = None

    @property
    def has_row_labels(self) -> bool:
        """Return whether it names a source of labels for single beats or windows."""
        return bool(self.annotator or self.intervals)

    @property
    def has_record_flags(self) -> bool:
        """Return whether it asks for something that only raw records can give."""
        in_time = (self.has_row_labels, self.detect_peaks, self.min_share, self.time_unit, self.background)
        return bool(self.keep or self.exclude or any(in_time))

    @cached_property
    def columns(self) -> list[str]:
        """Return the names of all the columns that the selection uses."""
        conditions = [*self.keep, *self.exclude, self.test_where]
        tested = [condition.column for condition in conditions if condition]
        return [name for name in (self.label, self.group, self.split, *self.by, *self.features, *tested) if name]


def with_labelling(
    config: PreprocessingConfig, selection: RecordSelection
) -> tuple[PreprocessingConfig, RecordSelection]:
    """Return the config with the selection's features and source of labels, and what is left of the selection."""
    annotator = None if selection.intervals else selection.annotator or config.annotator
    annotation = config.annotation or (BEAT if config.beats else RHYTHM)
    if annotator and selection.label in ANNOTATIONS:
        annotation, selection = selection.label, replace(selection, label=None)
    elif selection.annotator and selection.label:
        raise InputError(f"with --annotations, --label is one of {', '.join(ANNOTATIONS)}")
    config = replace(
        config,
        annotator=annotator,
        annotation=annotation if annotator else None,
        detect_peaks=selection.detect_peaks,
        intervals=selection.intervals is not None,
        min_share=selection.min_share or config.min_share,
        features=config.features or selection.features,
    )
    _check_labelling(config, selection)
    return config, replace(selection, features=config.features)


def _check_labelling(config: PreprocessingConfig, selection: RecordSelection) -> None:
    if config.has_row_labels and not (config.beats or config.window):
        raise InputError("annotations and intervals label beats or windows; give prepare --beats or --window TIME")
    if config.detect_peaks and not (config.beats and config.annotator):
        raise InputError("--detect-peaks goes with annotated beats; other beats are always detected")
    if selection.min_share and not (config.window and (config.intervals or config.annotation == RHYTHM)):
        raise InputError("--min-share goes with windows that are labelled by rhythms or --intervals")
    if (selection.time_unit or selection.background) and not config.intervals:
        raise InputError("--time-unit and --background go with --intervals")
    names = [*map(bare, config.feature_names), bare(selection.label or "")]
    if repeated := [name for name in config.features if names.count(bare(name)) > 1]:
        raise InputError(f"--features: {repeated[0]} is the label, or a feature already; leave it out")


@dataclass(frozen=True)
class Preparation:
    """Holds what `prepare` recorded about a file's rows. The fields are stored under these names."""

    recipe: PreprocessingConfig | None = None
    label: str | None = None
    positive: tuple[str, ...] = ()
    excluded: Mapping[str, int] = field(default_factory=dict)  # whole records, by reason
