"""Words one model's test metrics as tables and sentences, for both a study and `evaluate`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from nas1d.bench.analysis.test_metrics import CLINICAL_METRICS, ScoredDataset, TestMetrics
from nas1d.bench.metrics import ERRORS
from nas1d.bench.results.metadata.study import DatasetEntry
from nas1d.tui.common.report_tables import ReportTable, why_no_interval
from nas1d.tui.common.text import compact, counted, score, titled

NO_DEVICE = "This is a research tool, not a medical device."
TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "ppv": "PPV", "npv": "NPV", "f1": "F1", "brier": "Brier score"}


def title_of(tested: TestMetrics) -> str:
    """Return the name of the test data, marked if it is synthetic."""
    return titled(tested.dataset.name, tested.dataset.synthetic)


def size_of(tested: TestMetrics) -> str:
    """Return how much was tested, such as "45 records of 30 subjects"."""
    size = counted(len(tested.table), tested.unit)
    if tested.cluster != tested.unit:
        size += f" of {counted(tested.cluster_count, tested.cluster)}"
    return size


def headline(tested: TestMetrics) -> str:
    """Return the model's main metric in words, with its interval and the size of the test data."""
    result = tested.headline
    if result["value"] is None:
        return f"no {tested.metric} (they are all of one class) on {size_of(tested)}"
    if result["no_interval"]:
        interval = f"no interval: {result['no_interval']}"
    else:
        interval = f"95% interval {score(result['low'])} to {score(result['high'])}, resampled by {tested.cluster}"
    direction = " (lower is better)" if tested.metric in ERRORS else ""
    text = f"{tested.metric}{direction} {score(result['value'])} ({interval}) on {size_of(tested)}"
    if tested.task.multi_hot:
        scored = len(tested.classes) - len(tested.unscored_labels)
        some_of = f"{scored:,} of the " if tested.unscored_labels else ""
        text += f", as the macro average of {some_of}{counted(len(tested.classes), 'label')}"
    return text


def with_interval(result: Mapping[str, Any]) -> str:
    """Return a row of `TestMetrics.metrics` as text, such as "0.911 (0.850 to 0.950)"."""
    if result["value"] is None:
        return "-"
    format_value = score if result["figure"] in ERRORS else "{:.3f}".format
    text = format_value(result["value"])
    if result["low"] is not None:
        text += f" ({format_value(result['low'])} to {format_value(result['high'])})"
    return text


def clinical_table(tested: TestMetrics) -> ReportTable | None:
    """Return the table of each detected class's clinical metrics, or None if no class is detected."""
    if not tested.detected:
        return None
    frame = tested.clinical.select(
        pl.lit(tested.dataset.name).alias("dataset"), pl.all(), unit=pl.lit(tested.unit), n=pl.lit(len(tested.table))
    )
    if tested.task.multi_hot:
        detected, rows = "each label", _rows_for_each_label(frame)
    else:
        detected = "each class" if len(tested.detected) > 1 else tested.detected[0]
        rows = _row_for_each_metric(frame)
    interval_note = f"Intervals are resampled by {tested.cluster}.{why_no_interval(frame, 'value')}"
    return ReportTable(
        name="clinical",
        title=f"Detecting {detected} in {title_of(tested)}, on {size_of(tested)}",
        frame=frame,
        rows=rows,
        note=f"{interval_note} {_calibration_note(tested)}",
        labels=1 if tested.task.multi_hot else 2,
    )


def _row_for_each_metric(frame: pl.DataFrame) -> list[list[str]]:
    rows = [["class", "metric", "value (95% interval)"]]
    for result in frame.iter_rows(named=True):
        metric = result["figure"]
        label = result["label"] if metric == CLINICAL_METRICS[0] else ""
        rows.append([label, TITLES.get(metric, metric), with_interval(result)])
    return rows


def _rows_for_each_label(frame: pl.DataFrame) -> list[list[str]]:
    """Return a row of each label's metrics, with a row of their intervals under it."""
    rows = [["label", *(TITLES.get(metric, metric) for metric in CLINICAL_METRICS)]]
    for (label,), results in frame.group_by("label", maintain_order=True):
        rows.append([str(label), *("-" if value is None else f"{value:.3f}" for value in results["value"])])
        ends = results.select("low", "high").rows()
        rows.append(["", *("" if low is None else f"{low:.3f}-{high:.3f}" for low, high in ends)])
    return rows


def _calibration_note(tested: TestMetrics) -> str:
    """Return two sentences on how the probabilities were calibrated, and how the model decides."""
    calibration = tested.calibration
    if calibration is None:
        return "These probabilities are not known to be calibrated."
    if tested.task.multi_hot:
        rule = "each label whose probability is above that label's threshold"
    elif len(set(calibration.thresholds)) == 1:
        rule = "the likeliest class"
    elif len(tested.classes) > 2:
        rule = "the class whose probability is highest relative to its threshold"
    else:
        rule = f"{tested.classes[1]} when its probability is above {calibration.thresholds[1]:.3f}"
    return (
        f"Calibrated on {calibration.fitted_on:,} held-out predictions, none of them from the test part. "
        f"The model predicts {rule}."
    )


def recall_table(tested: TestMetrics) -> ReportTable | None:
    """Return the table of each class's recall and F1, or None if the task has no classes."""
    if not tested.task.categorical:
        return None
    hits = pl.col("label") == pl.col("prediction")
    by_label = tested.table.group_by("label").agg(n=pl.len(), recall=hits.mean(), hits=hits.sum())
    predicted = tested.table.group_by(label="prediction").agg(predicted=pl.len())
    classes = pl.DataFrame({"dataset": tested.dataset.name, "label": tested.classes, "unit": tested.unit})
    frame = (
        classes.join(by_label, on="label", how="left", maintain_order="left")
        .join(predicted, on="label", how="left", maintain_order="left")
        .with_columns(
            pl.col("n").fill_null(0), f1=2 * pl.col("hits") / (pl.col("n") + pl.col("predicted").fill_null(0))
        )
        .drop("hits", "predicted")
    )
    rows = [[label, compact(count), score(recall), score(f1)] for _, label, _, count, recall, f1 in frame.rows()]
    header = ["class", f"test {tested.unit}s", "recall", "F1"]
    return ReportTable(name="recall", title=f"Each class of {title_of(tested)}", frame=frame, rows=[header, *rows])


def exclusion_table(dataset: DatasetEntry | ScoredDataset) -> ReportTable | None:
    """Return the table of the records that were left out, by reason, or None if none was."""
    if not dataset.excluded:
        return None
    counts = Counter(dataset.excluded).most_common()
    records = [(dataset.name, reason, count) for reason, count in counts]
    frame = pl.DataFrame(records, ["dataset", "reason", "records"], orient="row")
    rows = [[reason, f"{count:,}"] for reason, count in (*counts, ("all", sum(frame["records"])))]
    return ReportTable(name="excluded", title="Records excluded", frame=frame, rows=[["reason", "records"], *rows])
