"""Names the public data sets. Their modules load only on use, because the ECG libraries take over a second."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from nas1d.bench.data.ecg.config import RecordSelection
from nas1d.bench.data.readers.npz import array_rows
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.strategies.core.errors import InputError

ARCHIVE_PREFIX = "ucr:"
# Each name has the module that defines it.
RECORD_SETS = {
    **{f"ptbxl:{task}": "ptbxl" for task in ("super", "sub", "diag", "form", "rhythm", "all")},
    "cinc2017": "cinc2017",
    "mitbih": "mitbih",
    "ptbxl-bmi": "ptbxl_bmi",
}


def is_public(source: str) -> bool:
    """Return whether the source is the name of a public data set."""
    return source in RECORD_SETS or source.lower().startswith(ARCHIVE_PREFIX)


def record_set(name: str) -> Any:
    """Return the module of a named set of ECG records.

    It has `RECIPE`, and `cohort(name, local_copy, selection, config)`.
    """
    return import_module(f"{__package__}.{RECORD_SETS[name]}")


def archive_pair(name: str, local_copy: Path | None) -> tuple[str, Path, Path]:
    """Return the title, training file and test file of a data set of the UCR, UEA or TSER archive."""
    from nas1d.bench.data.public import archives

    return archives.archive_pair(name, local_copy)


def prepared_rows(name: str, reading: ReadOptions) -> RawRows:
    """Return the rows that `prepare NAME` would save. For a model, they have its context and features."""
    from nas1d.bench.data.ecg.preparation import prepare

    module, like = record_set(name), reading.model_recipe
    selection = RecordSelection(
        label=reading.label,
        group=reading.group,
        test_where=reading.test_where,
        positive=reading.positive or (),
        by=reading.by,
        features=like.features if like else reading.features,
    )
    config = replace(module.RECIPE, context=like.context) if like and module.RECIPE.beats else module.RECIPE
    prepared = prepare(module.cohort(name, reading.local_copy, selection, config), config)
    if not prepared.arrays:
        raise InputError(f"{name}: no record could be used; `prepare {name}` says why")
    dropped = sum(exclusion.rows is None for exclusion in prepared.drops)
    notes = (*prepared.notes, *([f"Records left out: {dropped:,}; `prepare {name}` says why."] if dropped else []))
    return array_rows(prepared.arrays, ReadOptions(by=reading.by), notes)
