"""Defines what is kept of one record, between reading it and gathering a cohort's rows."""

from dataclasses import dataclass, field

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.config import RecordSelection
from nas1d.bench.data.ecg.entries import Exclusion
from nas1d.bench.data.ecg.metadata import RecordProfile


@dataclass
class PreparedRecord:
    """Holds the valid rows of one record. A record that is excluded as a whole has no rows and no labels."""

    key: str
    exclusions: list[Exclusion]
    x: Floats = field(default_factory=lambda: np.empty((0, 0, 0), np.float32))
    labels: list[str] = field(default_factory=list)
    subject: str = ""
    part: str = "train"
    digest: bytes = b""  # of its signal, to find duplicates; empty if they stay
    subgroups: tuple[str, ...] = ()
    has_unrecorded_leads: bool = False
    starts: Indices = field(default_factory=lambda: np.zeros(1, np.int64))  # each row's first sample
    features: Floats | None = None
    intervals_outside: int = 0  # those of a table that lie before its start or after its end


def kept_record(
    key: str, profile: RecordProfile, selection: RecordSelection, x: Floats, labels: list[str]
) -> PreparedRecord:
    """Return a record's rows, with what its metadata says about them."""
    is_own_subject = selection.one_record_per_subject and not selection.group
    return PreparedRecord(
        key=key,
        exclusions=[],
        x=x,
        labels=labels,
        subject=key if is_own_subject else profile.subject,
        part=profile.part,
        subgroups=tuple(profile[name] for name in selection.by),
    )
