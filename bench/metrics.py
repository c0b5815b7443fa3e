"""Scores of predicted classes. Higher is better."""

from collections.abc import Callable

import numpy as np

from nas1d.bench.data.dataset import Indices


def _counts(labels: Indices, predictions: Indices) -> tuple[Indices, Indices, Indices]:
    """For each class: the rows predicted rightly, the true rows and the predicted rows."""
    size = max(labels.max(), predictions.max()) + 1
    hits, true, predicted = (
        np.bincount(v, minlength=size) for v in (labels[labels == predictions], labels, predictions)
    )
    return hits, true, predicted


def accuracy(labels: Indices, predictions: Indices) -> float:
    return float(np.mean(labels == predictions))


def balanced_accuracy(labels: Indices, predictions: Indices) -> float:
    hits, true, _ = _counts(labels, predictions)
    return float(np.mean(hits[true > 0] / true[true > 0]))


def macro_f1(labels: Indices, predictions: Indices) -> float:
    hits, true, predicted = _counts(labels, predictions)
    both = true + predicted
    return float(np.mean(2 * hits[both > 0] / both[both > 0]))


METRICS: dict[str, Callable[[Indices, Indices], float]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "macro_f1": macro_f1,
}
