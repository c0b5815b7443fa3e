"""Holds what the published benchmarks of whole records have in common."""

from dataclasses import replace

from nas1d.bench.data.ecg.config import RecordSelection
from nas1d.strategies.core.errors import InputError

# Under these names a benchmark adds each record's label, and its part of the split, to its metadata.
LABEL, PART = "label", "split"


def published_selection(name: str, selection: RecordSelection) -> RecordSelection:
    """Return the selection with the benchmark's own labels and, unless it names a test part, its own split."""
    if selection.label not in (None, LABEL):
        raise InputError(f"{name} has its own labels; for others, prepare its folder with --labels")
    return replace(selection, label=LABEL, split=None if selection.test_where else PART, as_published=True)
