"""Defines the paper's task on PTB-XL: the BMI class of adults with a normal ECG, from Lead I."""

from dataclasses import replace
from pathlib import Path

from nas1d.bench.data.ecg.config import BMI_CLASS, PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.entries import Cohort, Exclusion, RecordEntry
from nas1d.bench.data.ecg.metadata import RecordProfile
from nas1d.bench.data.public.ptbxl import CREDIT, RECORD_TABLE, SUFFIXES, database, first_present, read_table
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.strategies.core.errors import InputError

RECIPE = PreprocessingConfig(beats=True, leads=("I",))

_NORMAL = Condition("scp_codes", ("NORM",), by_words=True)
_UNDERWEIGHT = Condition(BMI_CLASS, ("underweight",))
_NEEDED = ("ecg_id", "patient_id", "height", "weight", "scp_codes", "filename_lr", "filename_hr")


def cohort(name: str, local_copy: Path | None, selection: RecordSelection, config: PreprocessingConfig) -> Cohort:
    """Return the normal ECGs that have a height and a weight, without those of underweight people."""
    files = database(local_copy, tables=[RECORD_TABLE])
    label, exclude = selection.label or BMI_CLASS, (*selection.exclude, _UNDERWEIGHT)
    selection = replace(selection, label=label, group=selection.group or "patient_id", exclude=exclude)
    rows = [
        row
        for row in read_table(files.folder / RECORD_TABLE, _NEEDED, every_column=True)
        if _NORMAL.holds(row["scpcodes"]) and row["height"] and row["weight"]
    ]
    entries, exclusions, at_500_hz = [], [], 0
    for row in rows:
        # Each record at 500 Hz where present, else at 100 Hz.
        stem = first_present(files, (row["filenamehr"], row["filenamelr"]))
        if not stem:
            continue
        if stem == row["filenamehr"]:
            at_500_hz += 1
        profile = RecordProfile(row, selection)
        if reason := profile.exclusion_reason:
            exclusions.append(Exclusion(row["ecgid"], profile.label, reason=reason))
        else:
            entries.append(RecordEntry(row["ecgid"], files.folder / f"{stem}.hea", metadata=row))
    summary = f"Found {len(entries) + len(exclusions):,} of PTB-XL's {len(rows):,} normal ECGs with height and weight"
    if not entries:
        raise InputError(
            f"{summary} in {files.folder}, and none is left to use; check the folder, and any --keep or --exclude"
        )
    files.fetch(
        [str(entry.path.relative_to(files.folder).with_suffix(suffix)) for entry in entries for suffix in SUFFIXES]
    )
    return Cohort(
        entries,
        selection,
        exclusions=exclusions,
        notes=[f"{summary}, {at_500_hz:,} at 500 Hz ({CREDIT})."],
    )
