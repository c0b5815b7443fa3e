"""Scores of predicted classes, and errors of predicted values."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Targets, Texts

Totals = NDArray[np.float64]


def _mean_ratio(above: Totals, below: Totals) -> Totals:
    """Over the classes that occur."""
    return np.asarray((above / np.maximum(below, 1)).sum(axis=-1) / (below > 0).sum(axis=-1))


# Every metric is a function of three sums over rows, so that resampling only has to weigh the rows. For classes they
# are each class's rows, predictions and hits; for values, the rows, the absolute errors and the squared errors.
_OF_TOTALS: dict[str, Callable[[Totals, Totals, Totals], Totals]] = {
    "accuracy": lambda rows, _, hits: hits.sum(axis=-1) / rows.sum(axis=-1),
    "balanced_accuracy": lambda rows, _, hits: _mean_ratio(hits, rows),
    "macro_f1": lambda rows, predicted, hits: _mean_ratio(2 * hits, rows + predicted),
    "rmse": lambda rows, _, squares: np.sqrt(squares / rows)[..., 0],
    "mae": lambda rows, errors, _: (errors / rows)[..., 0],
}
ERRORS = ("rmse", "mae")


def tallies(metric: str, labels: Targets, predictions: Targets) -> tuple[Indices, Totals, int]:
    """Where each row adds to the three sums laid end to end, what it adds (both 3 x rows), and their whole length."""
    ones, places = np.ones(len(labels)), np.arange(3)[:, None]
    if metric in ERRORS:
        errors = np.abs(labels - predictions)
        return places.repeat(len(labels), axis=1), np.stack([ones, errors, np.square(errors)]), 3
    classes = int(max(labels.max(), predictions.max())) + 1
    return (
        np.stack([labels, predictions, labels]) + classes * places,
        np.stack([ones, ones, labels == predictions]),
        3 * classes,
    )


def from_totals(metric: str, totals: Totals) -> Totals:
    """A figure for each line of summed `tallies`."""
    return _OF_TOTALS[metric](*np.split(totals, 3, axis=-1))


def _figure(metric: str, labels: Targets, predictions: Targets) -> float:
    places, amounts, length = tallies(metric, labels, predictions)
    return float(from_totals(metric, np.asarray(np.bincount(places.ravel(), amounts.ravel(), length), np.float64)))


METRICS: dict[str, Callable[[Targets, Targets], float]] = {name: partial(_figure, name) for name in _OF_TOTALS}


def metric_for(asked: str | None, regression: bool) -> str:
    """The metric that was asked for if it suits the task, else the task's usual one."""
    return asked if asked and (asked in ERRORS) == regression else "rmse" if regression else "accuracy"


def signed(metric: str, figure: float | None) -> float | None:
    """Turns a figure into a strategy's score, where higher is better, and back."""
    return figure and sign(metric) * figure


def merit(metric: str, labels: Targets, outputs: Floats) -> float:
    """A model's outputs as a strategy's score."""
    return signed(metric, METRICS[metric](labels, decide(outputs))) or 0.0


def decide(outputs: Floats) -> Targets:
    """A model's answer for each row: its likeliest class, or its value."""
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def sign(metric: str) -> int:
    """Multiplied by this, higher figures are better."""
    return -1 if metric in ERRORS else 1


def as_targets(metric: str, texts: Texts) -> Targets:
    """Labels or predictions as the tables hold them, as a metric's input. Give all that must agree in one call."""
    if metric in ERRORS:
        return texts.astype(float)
    return np.unique(texts.astype(str), return_inverse=True)[1].reshape(texts.shape)
