"""The `annotate` command and its Python call: a model and long recordings in, their episodes out."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nas1d.bench.annotation.framing import Framing
from nas1d.bench.data.ecg.formats.file_defaults import FileDefaults
from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.reading import ReadOptions
from nas1d.bench.inference.model import Model
from nas1d.harness.config import parsers
from nas1d.harness.workflows.model_records import FeatureTable, find_records
from nas1d.strategies.core.errors import InputError
from nas1d.tui.common.text import log
from nas1d.tui.console.annotation import describe_annotations, describe_failures

if TYPE_CHECKING:
    import polars as pl

    from nas1d.bench.annotation.episodes import Timeline

AnyPath = str | os.PathLike[str]


def annotate(
    model: Model | AnyPath,
    records: AnyPath,
    *,
    out: AnyPath | None = None,
    lead_map: Mapping[str, str] | str | None = None,
    rate: float | None = None,
    file_unit: str = "",
    file_leads: Sequence[str] = (),
    labels: AnyPath | None = None,
    record: str | None = None,
    verbose: bool = True,
) -> "pl.DataFrame":
    """Return the episodes in a record or a folder of them, with the columns record, label, start_s and end_s.

    The arguments are the command's flags, as in `lead_map={"ECG": "MLII"}`. With `out`, the command's files are saved.
    """
    from nas1d.harness.workflows.annotation_folder import episodes_table

    try:
        leads = LeadMap.parse(lead_map) if lead_map else LeadMap()
    except ValueError as error:
        raise InputError(f"lead_map: {error}") from error
    if rate is not None and not 0 < rate < float("inf"):
        raise InputError(f"rate must be a positive number of Hz, not {rate!r}")
    names = parsers.texts(file_leads if isinstance(file_leads, str) else list(file_leads))
    timelines = run_annotation(
        model if isinstance(model, Model) else Model(model),
        parsers.path(os.fspath(records)),
        ReadOptions(lead_map=leads, file_defaults=FileDefaults(rate, file_unit, names)),
        table=FeatureTable(parsers.path(os.fspath(labels)), record) if labels else None,
        out=parsers.path(os.fspath(out)) if out else None,
        verbose=verbose,
    )
    return episodes_table(timelines)


def annotate_command(folder: Path, source: Path, reading: ReadOptions, table: FeatureTable | None, out: Path) -> str:
    """Annotate the records, save the files, and return what to print."""
    model = Model(folder)
    timelines = run_annotation(model, source, reading, table=table, out=out, verbose=True, is_command=True)
    return f"{describe_annotations(timelines, model.metadata.classes)}\n\nThe report is {out / 'index.html'}"


def run_annotation(
    model: Model,
    source: Path,
    reading: ReadOptions,
    *,
    table: FeatureTable | None,
    out: Path | None,
    verbose: bool,
    is_command: bool = False,
) -> "list[Timeline]":
    """Return the timeline of each record that could be annotated, and save the files if there is an `out`."""
    # The readers of raw records are slow to import.
    from nas1d.harness.workflows.annotate_records import annotate_records
    from nas1d.harness.workflows.annotation_folder import AnnotationFolder

    framing = _framing(model, reading.lead_map)
    folder = AnnotationFolder(out) if out else None
    entries = find_records(source, framing.config, reading, table)
    if model.metadata.synthetic:
        log("This model was trained on SYNTHETIC data.")
    annotations = annotate_records(
        model, framing, entries, with_strips=folder is not None, verbose=verbose, is_command=is_command
    )
    if not annotations.timelines:
        raise InputError(f"{source}: no record could be annotated\n{describe_failures(annotations.failures)}")
    if annotations.failures:
        log(f"Not annotated:\n{describe_failures(annotations.failures)}")
    if folder:
        folder.save(annotations, model.metadata, framing, title=source.resolve().stem)
    return annotations.timelines


def _framing(model: Model, lead_map: LeadMap) -> Framing:
    """Return how the model is laid along a recording, or say why it cannot be."""
    if not model.task.has_probabilities:
        raise InputError(
            f"{model.folder}: the model is a {model.task.name}, which has no labels to make episodes of. "
            "`predict --unit row` gives its value for each beat or window of a record, with the time"
        )
    if model.recipe is None:
        raise InputError(
            f"{model.folder}: the model does not say how to cut raw records into rows, because its training data "
            "did not come from prepare. Make the rows with prepare, and train on that file"
        )
    return Framing.of(model, lead_map)
