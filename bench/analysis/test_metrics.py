"""Computes the metrics that a clinical paper reports, from one model's predictions on test rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.analysis.intervals import NoInterval, figure_interval
from nas1d.bench.analysis.jackknife import Predictions
from nas1d.bench.data.arrays import Floats, Indices, Mask, Targets
from nas1d.bench.data.labels.targets import CLASSIFICATION
from nas1d.bench.metrics import Tally, scorable_labels
from nas1d.bench.results.metadata.model import CalibrationEntry
from nas1d.bench.results.metadata.study import DatasetEntry
from nas1d.bench.results.tables.schemas import UNIT_COLUMNS
from nas1d.bench.tasks import task_named
from nas1d.bench.tasks.base import Task

CLINICAL_METRICS = ("auroc", "auprc", "sensitivity", "specificity", "ppv", "npv", "brier")
_MAX_CLASSES = 20  # that get clinical metrics
REPORTED_METRICS = pl.Schema(
    {"figure": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64, "no_interval": pl.String}
)


def one_row_per_unit(rows: pl.DataFrame, unit: str, *within: str) -> pl.DataFrame:
    """Keep one line for each unit, of a table whose rows repeat their unit's label and prediction."""
    return rows if unit == "row" else rows.unique([*within, UNIT_COLUMNS[unit]], keep="first", maintain_order=True)


def clusters_of(rows: pl.DataFrame) -> pl.Series:
    """Return each row's key in the largest unit that is known, as a series named subject, record or row."""
    return next(rows[column].alias(unit) for unit, column in UNIT_COLUMNS.items() if not rows[column].has_nulls())


@dataclass(frozen=True, kw_only=True)
class ScoredDataset:
    """Describes the data that a model was tested on, in a study or by `evaluate`."""

    name: str
    synthetic: bool
    task: str
    classes: list[str]  # in the order of the model's outputs
    positive: str | None
    metric: str
    unit: str
    excluded: Mapping[str, int]  # the number of records that were left out, by reason

    @classmethod
    def of(cls, entry: DatasetEntry) -> "ScoredDataset":
        """Describe one of a study's data sets."""
        return cls(
            name=entry.name,
            synthetic=entry.synthetic,
            task=entry.task,
            classes=list(entry.classes),
            positive=entry.positive,
            metric=entry.metric,
            unit=entry.unit,
            excluded=entry.excluded,
        )


@dataclass(frozen=True)
class TestMetrics:
    """Holds one model's predictions of the test units, and computes their metrics with intervals."""

    dataset: ScoredDataset
    table: pl.DataFrame  # as the predictions table, with a row for each unit
    calibration: CalibrationEntry | None = None

    @property
    def task(self) -> Task:
        """Return the task that the model was trained for."""
        return task_named(self.dataset.task)

    @property
    def is_binary(self) -> bool:
        """Return whether each unit belongs to one of two classes."""
        return self.task.categorical and len(self.classes) == 2

    @property
    def classes(self) -> list[str]:
        """Return the names of the classes, in the order of the model's outputs."""
        return self.dataset.classes

    @property
    def metric(self) -> str:
        """Return the name of the metric that the search optimised."""
        return self.dataset.metric

    @property
    def unit(self) -> str:
        """Return what counts once in a score: row, record or subject."""
        return self.dataset.unit

    @cached_property
    def labels(self) -> Targets:
        """Return each unit's true target."""
        return self.task.parse(self.table["label"], self.classes)

    @cached_property
    def predictions(self) -> Targets:
        """Return each unit's predicted target."""
        return self.task.parse(self.table["prediction"], self.classes)

    @cached_property
    def probabilities(self) -> Floats:
        """Return units x classes, which has no columns if the task gives no probabilities."""
        if not self.task.has_probabilities:
            return np.empty((len(self.table), 0), np.float32)
        return self.table["probabilities"].explode().to_numpy().reshape(len(self.table), len(self.classes))

    @property
    def cluster(self) -> str:
        """Return what an interval takes as independent: subject, record or row."""
        return clusters_of(self.table).name

    @cached_property
    def clusters(self) -> Indices:
        """Return the number of each unit's cluster, from 0."""
        return (clusters_of(self.table).rank("dense").cast(pl.Int64) - 1).to_numpy()

    @property
    def cluster_count(self) -> int:
        """Return how many clusters were tested."""
        return int(self.clusters.max()) + 1

    @property
    def arrays(self) -> Predictions:
        """Return the predictions as NumPy arrays."""
        return Predictions(self.labels, self.predictions, self.probabilities, self.clusters, self.task.tally)

    @property
    def detected(self) -> list[str]:
        """Return the classes to set against the rest: the positive one if it is known, and otherwise each."""
        if self.dataset.positive:
            return [self.dataset.positive]
        if self.task.multi_hot:
            return self.classes
        return self.classes if self.task.categorical and len(self.classes) <= _MAX_CLASSES else []

    @property
    def unscored_labels(self) -> list[str]:
        """Return the labels of a multi-label model that lack a positive or a negative unit, and so are in no mean."""
        if not self.task.multi_hot:
            return []
        return list(compress(self.classes, ~scorable_labels(self.labels)))

    def where(self, selected: Mask) -> "TestMetrics":
        """Return the metrics of the selected units alone."""
        return replace(self, table=self.table.filter(selected))

    def against_the_rest(self, name: str) -> "TestMetrics":
        """Return the metrics as if this class were the positive one of two."""
        binary = self._binary(self.classes.index(name))
        table = self.table.with_columns(
            label=pl.Series(binary.labels).cast(pl.String),
            prediction=pl.Series(binary.predicted).cast(pl.String),
            probabilities=pl.Series(binary.probabilities).arr.to_list(),
        )
        return TestMetrics(replace(self.dataset, task=CLASSIFICATION, classes=["0", "1"], positive="1"), table)

    def _binary(self, index: int) -> Predictions:
        """Return the predictions of one class against the rest."""
        labels, predicted = (
            (targets[:, index] if self.task.multi_hot else targets == index).astype(np.int64)
            for targets in (self.labels, self.predictions)
        )
        probability = self.probabilities[:, index]
        return Predictions(labels, predicted, np.column_stack([1 - probability, probability]), self.clusters)

    def by_label(self, names: Sequence[str]) -> pl.DataFrame:
        """Return each class's positive units, its threshold and these metrics. It has no intervals, so it is quick."""
        rows = []
        for index, label in enumerate(self.classes):
            binary = self._binary(index)
            threshold = self.calibration.thresholds[index] if self.calibration else 0.5
            rows.append([label, int(binary.labels.sum()), threshold, *(binary.tally(name).value for name in names)])
        return pl.DataFrame(rows, ["label", "positives", "threshold", *names], orient="row").fill_nan(None)

    def tally(self, metric: str) -> Tally:
        """Return what each unit adds to the metric."""
        return self.arrays.tally(metric)

    def metrics(self, names: Sequence[str]) -> pl.DataFrame:
        """Return each metric, null if it is undefined, with its 95% interval or the reason that it has none."""
        return self._with_intervals(self.arrays, names)

    def _with_intervals(self, predictions: Predictions, names: Sequence[str]) -> pl.DataFrame:
        rows: list[dict[str, Any]] = []
        for name in names:
            jackknife = predictions.jackknife(name)
            row: dict[str, Any] = {"figure": name, "value": jackknife.value}
            interval = figure_interval(predictions, name, jackknife)
            if isinstance(interval, NoInterval):
                row["no_interval"] = interval.format(cluster=self.cluster)
            else:
                row["low"], row["high"] = interval
            rows.append(row)
        return pl.DataFrame(rows, REPORTED_METRICS).fill_nan(None)

    @cached_property
    def headline(self) -> dict[str, Any]:
        """Return the value and interval of the metric that the search optimised."""
        return self.metrics([self.metric]).row(0, named=True)

    @cached_property
    def clinical(self) -> pl.DataFrame:
        """Return the clinical metrics of each class in `detected`."""
        tables = (
            self._with_intervals(self._binary(self.classes.index(name)), CLINICAL_METRICS).select(
                pl.lit(name).alias("label"), pl.all()
            )
            for name in self.detected
        )
        return pl.concat(tables)
