"""Defines the MIT-BIH Arrhythmia data set: AAMI classes at its annotated beats, in de Chazal's division."""

from dataclasses import replace
from pathlib import Path

from nas1d.bench.data.ecg.config import ANNOTATIONS, PreprocessingConfig, RecordSelection
from nas1d.bench.data.ecg.entries import Cohort, Exclusion, RecordEntry
from nas1d.bench.data.public.download import PhysioNet
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.strategies.core.errors import InputError

# Every annotated beat stays, so that scores compare with published ones.
RECIPE = PreprocessingConfig(beats=True, leads=("MLII",), most_bad=1.0, annotator="atr", context=True)

_DIVISIONS = {
    "DS1": "101 106 108 109 112 114 115 116 118 119 122 124 201 203 205 207 208 209 215 220 223 230",
    "DS2": "100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234",
    "paced": "102 104 107 217",
}
_SAME_PERSON = {"202": "201"}
_SUFFIXES = (".hea", ".dat", ".atr")


def cohort(name: str, local_copy: Path | None, selection: RecordSelection, config: PreprocessingConfig) -> Cohort:
    """Return the unpaced records, with DS2 as the test part unless the selection names another."""
    if selection.label not in (None, *ANNOTATIONS):
        raise InputError("mitbih's labels are its annotations; for others, prepare its folder with --labels")
    files = PhysioNet("mitdb/1.0.0", local_copy)
    divisions = {record: division for division, records in _DIVISIONS.items() for record in records.split()}
    available = [record for record in sorted(divisions) if all(files.has(record + suffix) for suffix in _SUFFIXES)]
    used = [record for record in available if divisions[record] != "paced"]
    if not used:
        raise InputError(f"{files.folder} has none of MIT-BIH's unpaced records, such as 100.hea, 100.dat and 100.atr")
    files.fetch([record + suffix for record in used for suffix in _SUFFIXES])
    entries = [
        RecordEntry(
            key=record,
            path=files.folder / f"{record}.hea",
            metadata={"subject": _SAME_PERSON.get(record, record), "record": record, "division": divisions[record]},
        )
        for record in used
    ]
    notes = [
        f"Found {len(available)} of MIT-BIH's {len(divisions)} records (Moody and Mark 2001, PhysioNet; ODC-By 1.0)."
    ]
    overlap = ("201",) if {"201", "202"} <= set(used) and not selection.test_where else ()
    if overlap:
        notes.append(
            "DS2 is the test part. Records 201 (DS1) and 202 (DS2) are one person, who is therefore on both sides."
        )
    paced = [
        Exclusion(record, label="", reason="paced, and so in neither DS1 nor DS2")
        for record in available
        if record not in used
    ]
    test_where = selection.test_where or Condition("division", ("DS2",))
    return Cohort(
        entries,
        replace(selection, test_where=test_where),
        exclusions=paced,
        notes=notes,
        standard_split=not selection.test_where,
        known_overlap=overlap,
    )
