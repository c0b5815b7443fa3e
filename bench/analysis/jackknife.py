"""Measures how much a metric depends on which subjects were tested, by leaving out each in turn.

A cluster is the largest unit that is known: the subject, else the record, else the row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Targets
from nas1d.bench.metrics import Tally, scorable_labels, tally

MAX_GROUPS = 1_000  # more clusters are left out in this many random groups, which keeps the time linear
_MAX_MULTILABEL_GROUPS = 250  # each group costs as much again for every label
_MAX_VALUES_AT_ONCE = 2**22
_CLASS_AVERAGES = ("balanced_accuracy", "macro_f1", "auroc", "auprc")


@dataclass(frozen=True)
class Jackknife:
    """Holds a metric's value, and its values with each cluster left out, which are NaN where undefined."""

    value: float
    left_out: NDArray[np.float64]
    cluster_count: int  # of those that count in the metric: for sensitivity, those with a positive unit
    effective_clusters: float  # how many of equal weight would tell as much
    effective_units: float  # the same, if the units were independent
    lacks_classes: bool  # the metric is a mean over classes, and only one occurs


@dataclass(frozen=True)
class Predictions:
    """Holds a model's predictions of some units, with their labels and their clusters, numbered from 0."""

    labels: Targets
    predicted: Targets
    probabilities: Floats | None
    clusters: Indices
    make_tally: Callable[[str, Targets, Targets, Floats | None], Tally] = tally  # a task may have its own

    def tally(self, metric: str) -> Tally:
        """Return what each unit adds to the metric."""
        return self.make_tally(metric, self.labels, self.predicted, self.probabilities)

    def jackknife(self, metric: str) -> Jackknife:
        """Leave out each cluster in turn. Predictions of the same units can be compared cluster by cluster."""
        sums, weights = self.tally(metric), self._weights(metric)
        cluster_weights = np.bincount(self.clusters, weights)
        return Jackknife(
            value=sums.value,
            left_out=_leave_one_out(
                sums, self.clusters, MAX_GROUPS if self.labels.ndim == 1 else _MAX_MULTILABEL_GROUPS
            ),
            cluster_count=int(np.count_nonzero(cluster_weights)),
            effective_clusters=_effective_count(cluster_weights),
            effective_units=_effective_count(weights),
            lacks_classes=metric in _CLASS_AVERAGES and not np.ptp(self.labels, axis=0).any(),
        )

    def _weights(self, metric: str) -> NDArray[np.float64]:
        """Return each unit's weight in the metric."""
        if metric in _CLASS_AVERAGES and self.labels.ndim == 1:
            return np.asarray(1 / np.bincount(self.labels)[self.labels], np.float64)
        if metric in _CLASS_AVERAGES:
            # A label's positive units weigh as much as its negative ones.
            labels = self.labels[:, scorable_labels(self.labels)]
            positives = labels.sum(axis=0)
            return np.asarray(np.where(labels, 1 / positives, 1 / (len(labels) - positives)).sum(axis=1))
        if metric in ("sensitivity", "specificity"):
            return np.asarray(self.labels == (metric == "sensitivity"), np.float64)
        if metric in ("ppv", "npv"):
            return np.asarray(self.predicted == (metric == "ppv"), np.float64)
        return np.ones(len(self.labels))


def _leave_one_out(sums: Tally, clusters: Indices, max_groups: int) -> NDArray[np.float64]:
    """Return the metric without each cluster, or without each group of clusters if there are very many."""
    count = int(clusters.max()) + 1
    if count > max_groups:
        clusters, count = np.random.default_rng(0).permutation(count)[clusters] % max_groups, max_groups
    totals, step, values = sums.totals, max(1, _MAX_VALUES_AT_ONCE // sums.length), []
    for start in range(0, count, step):
        size, inside = min(step, count - start), (start <= clusters) & (clusters < start + step)
        places = sums.places[:, inside] + (clusters[inside] - start) * sums.length
        left_out_totals = np.bincount(places.ravel(), sums.amounts[:, inside].ravel(), size * sums.length)
        # Rounding can take a sum of squared errors just under 0.
        values.append(sums.of_totals(np.maximum(totals - left_out_totals.reshape(size, sums.length), 0)))
    return np.concatenate(values)


def jackknife_variance(left_out: NDArray[np.float64]) -> float:
    """Return a metric's variance from one sample of clusters to another."""
    return float((len(left_out) - 1) * left_out.var())


def _effective_count(weights: NDArray[Any]) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0
