"""Words the result of `evaluate`."""

from collections.abc import Iterator

import polars as pl

from nas1d.bench.analysis.evaluation import Evaluation
from nas1d.bench.data.readers.names import listed
from nas1d.tui.common.clinical import (
    TITLES,
    clinical_table,
    exclusion_table,
    headline,
    recall_table,
    title_of,
    with_interval,
)
from nas1d.tui.common.label_tables import abridged, label_table
from nas1d.tui.common.report_tables import ReportTable, as_text, why_no_interval, wrapped
from nas1d.tui.common.text import counted, titled

_NOT_SHOWN = ("auprc", "ppv", "npv", "brier")  # they follow each subgroup's prevalence; the files have them


def describe_evaluation(evaluation: Evaluation) -> str:
    """Return all that `evaluate` prints."""
    sentences = list(verdict(evaluation))
    if keys := evaluation.seen_keys:
        sentences.append(f"Seen in training: {listed(keys, 10)}.")
    tested = evaluation.test_metrics
    if by_label := label_table(tested):
        # Every label's intervals would fill many screens.
        tables = [abridged(by_label, "in the page of --out"), *_last_tables(evaluation)]
    else:
        _, *tables = evaluation_tables(evaluation)
    return "\n\n".join(["\n".join(map(wrapped, sentences)), *map(as_text, tables)])


def verdict(evaluation: Evaluation) -> Iterator[str]:
    """Yield sentences on the score and on overlap with the training data. They name no subject, to suit the page."""
    tested, model, seen = evaluation.test_metrics, evaluation.model, evaluation.seen
    yield f"{title_of(tested)}: {headline(tested)}."
    if evaluation.label_note:
        yield evaluation.label_note
    if seen is None:
        yield "The model keeps no list of whom it has seen, so an overlap with its training data would go unnoticed."
    elif seen.any():
        yield (
            f"WARNING: the model has seen {len(evaluation.seen_keys):,} of the "
            f"{counted(tested.cluster_count, tested.cluster)} in training, by key or by signal, "
            "so that score is not wholly of new data."
        )
        if not seen.all():
            yield f"Without them: {headline(tested.where(~seen))}."
    elif evaluation.subjects_compared:
        yield "None of these subjects was seen in training."
    if seen is not None and not evaluation.subjects_compared:
        yield (
            "This data or the model's does not name its subjects, so only records' keys and exact copies of rows could "
            f"be compared{'' if seen.any() else ', and none recurs'}. "
            "Another record of a known subject would go unnoticed."
        )
    yield f"The model was trained on {titled(model.dataset, model.synthetic)}, and nothing was fitted here."


def evaluation_tables(evaluation: Evaluation) -> list[ReportTable]:
    """Return the evaluation's tables. The first repeats the score of the verdict."""
    tested = evaluation.test_metrics
    frame = pl.DataFrame(
        [{"dataset": tested.dataset.name, **tested.headline, "unit": tested.unit, "n": len(tested.table)}]
    )
    rows = [
        ["metric", f"{tested.unit}s", "value (95% interval)"],
        [tested.metric, f"{len(tested.table):,}", with_interval(tested.headline)],
    ]
    overall = ReportTable(name="score", title=f"The model's metric on {title_of(tested)}", frame=frame, rows=rows)
    tables = [overall, label_table(tested), clinical_table(tested), recall_table(tested)]
    return [*filter(None, tables), *_last_tables(evaluation)]


def _last_tables(evaluation: Evaluation) -> Iterator[ReportTable]:
    """Yield the tables of subgroups and of excluded records, where there are any."""
    yield from _subgroups(evaluation)
    if excluded := exclusion_table(evaluation.test_metrics.dataset):
        yield excluded


def _subgroups(evaluation: Evaluation) -> Iterator[ReportTable]:
    if (frame := evaluation.by_subgroup) is None:
        return
    tested = evaluation.test_metrics
    shown = frame.filter(~pl.col("figure").is_in(_NOT_SHOWN) | (pl.col("figure") == tested.metric))
    counts = [name for name in frame.columns if name == "positives"]
    rows = []
    for (column, value, count), results in shown.group_by("by", "subgroup", "n", maintain_order=True):
        row = [str(column), str(value), f"{count:,}"]
        row += [f"{results[name][0]:,}" for name in counts]
        row += map(with_interval, results.iter_rows(named=True))
        rows.append(row)
    titles = [TITLES.get(name, name) for name in shown["figure"].unique(maintain_order=True)]
    detecting = f", detecting {evaluation.detected}" if evaluation.detected else ""
    if tested.task.multi_hot:
        undefined = "Each mean is over the labels that the subgroup can score, so two subgroups' may differ in them."
    else:
        undefined = "A dash is a metric that needs a class which the subgroup lacks."
    yield ReportTable(
        name="subgroups",
        title=f"Subgroups of {title_of(tested)}{detecting}",
        frame=frame,
        rows=[["by", "subgroup", f"{tested.unit}s", *counts, *titles], *rows],
        note=f"95% intervals, resampled by {tested.cluster}, with no correction for their number. "
        f"{undefined}{why_no_interval(shown, 'value')}",
        labels=2,
    )
