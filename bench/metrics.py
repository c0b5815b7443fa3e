"""Scores of predicted classes, and errors of predicted values."""

from collections.abc import Callable

import numpy as np

from nas1d.bench.data.arrays import Floats, Indices, Targets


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


def rmse(values: Targets, predictions: Targets) -> float:
    return float(np.sqrt(np.mean(np.square(values - predictions))))


def mae(values: Targets, predictions: Targets) -> float:
    return float(np.mean(np.abs(values - predictions)))


ERRORS = ("rmse", "mae")
METRICS: dict[str, Callable[[Targets, Targets], float]] = {
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "macro_f1": macro_f1,
    "rmse": rmse,
    "mae": mae,
}


def metric_for(asked: str | None, regression: bool) -> str:
    """The metric that was asked for if it suits the task, else the task's usual one."""
    return asked if asked and (asked in ERRORS) == regression else "rmse" if regression else "accuracy"


def signed(metric: str, figure: float | None) -> float | None:
    """Turns a figure into a strategy's score, where higher is better, and back."""
    return -figure if figure and metric in ERRORS else figure


def merit(metric: str, labels: Targets, outputs: Floats) -> float:
    """A model's outputs as a strategy's score."""
    return signed(metric, METRICS[metric](labels, decide(outputs))) or 0.0


def decide(outputs: Floats) -> Targets:
    """A model's answer for each row: its likeliest class, or its value."""
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(axis=1)
