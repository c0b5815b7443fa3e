"""Computes the metrics: scores of predicted classes, and errors of predicted values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Mask, Targets

Totals = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class ErrorMetric:
    """Defines an error, for which lower is better. It is the root of the mean of the rows' errors to a power."""

    row_errors: Callable[[Targets, Targets], Targets]  # from the labels and the predictions; none is negative
    power: int
    best_constant: Literal["mean", "median"]  # the average of the labels that has the least of this error
    # How far apart two strategies may be on a subject that was not tested, as a share of the error. The tests of a
    # lead allow for it. `harness/benchmarks/measure/coverage.py` shows whether it is enough.
    unseen_gap: float

    def of_sums(self, rows: Totals, _errors: Totals, powers: Totals) -> Totals:
        """Return the error, given the sums that `tally` makes."""
        return np.asarray((powers / rows)[..., 0] ** (1 / self.power))


def _absolute_errors(labels: Targets, predictions: Targets) -> Targets:
    return np.asarray(np.abs(labels - predictions))


ERRORS = {
    "rmse": ErrorMetric(row_errors=_absolute_errors, power=2, best_constant="mean", unseen_gap=1.0),
    "mae": ErrorMetric(row_errors=_absolute_errors, power=1, best_constant="median", unseen_gap=0.4),
}
RANKING = ("auroc", "auprc")  # of the probabilities, so no threshold comes into them
CLASS_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", *RANKING)
METRICS = (*CLASS_METRICS, *ERRORS)


def _mean_ratio(numerators: Totals, denominators: Totals) -> Totals:
    """Return the mean ratio over the classes that occur."""
    return np.asarray((numerators / np.maximum(denominators, 1)).sum(axis=-1) / (denominators > 0).sum(axis=-1))


def _auroc(positives: Totals, tied: Totals, between: Totals) -> Totals:
    """Return the share of positive-negative pairs that are ranked rightly, with ties counting half."""
    passed = (tied + between).cumsum(axis=-1)
    wins = (positives * (passed[..., -1:] - passed + tied / 2)).sum(axis=-1)
    return np.asarray(wins / (positives.sum(axis=-1) * passed[..., -1]))


def _average_precision(positives: Totals, tied: Totals, between: Totals) -> Totals:
    """Return the mean precision at the positive rows."""
    hits, passed = positives.cumsum(axis=-1), (tied + between).cumsum(axis=-1)
    precisions = (positives * hits / np.maximum(hits + passed, 1)).sum(axis=-1)
    return np.where(passed[..., -1] > 0, precisions / hits[..., -1], np.nan)


# Every metric is a function of three sums over rows, so that leaving out a subject is a subtraction.
_OF_TOTALS: dict[str, Callable[[Totals, Totals, Totals], Totals]] = {
    # Each class's rows, predictions and hits. Of two classes the second is the positive one.
    "accuracy": lambda rows, _, hits: hits.sum(axis=-1) / rows.sum(axis=-1),
    "balanced_accuracy": lambda rows, _, hits: _mean_ratio(hits, rows),
    "macro_f1": lambda rows, predicted, hits: _mean_ratio(2 * hits, rows + predicted),
    "sensitivity": lambda rows, _, hits: hits[..., 1] / rows[..., 1],
    "specificity": lambda rows, _, hits: hits[..., 0] / rows[..., 0],
    "ppv": lambda _, predicted, hits: hits[..., 1] / predicted[..., 1],
    "npv": lambda _, predicted, hits: hits[..., 0] / predicted[..., 0],
    "f1": lambda rows, predicted, hits: 2 * hits[..., 1] / (rows + predicted)[..., 1],
    # The rows, the absolute errors and the squared errors.
    "brier": lambda rows, _, squares: (squares / rows)[..., 0],
    # At each probability that a positive row has, from the highest: the positive rows, the negative rows, and the
    # negative rows between it and the one before.
    "auroc": _auroc,
    "auprc": _average_precision,
}


def from_totals(metric: str, totals: Totals) -> Totals:
    """Return the metric for each line of three sums laid end to end, or NaN where it is undefined."""
    of_sums = ERRORS[metric].of_sums if metric in ERRORS else _OF_TOTALS[metric]
    with np.errstate(divide="ignore", invalid="ignore"):
        return of_sums(*np.split(totals, 3, axis=-1))


@dataclass(frozen=True)
class Tally:
    """Records what each row adds to the sums that a metric is computed from."""

    places: Indices  # any number x rows
    amounts: Totals  # of the same shape
    length: int
    of_totals: Callable[[Totals], Totals]

    @property
    def totals(self) -> Totals:
        """Return the sums over all rows."""
        return np.asarray(np.bincount(self.places.ravel(), self.amounts.ravel(), self.length), np.float64)

    @property
    def value(self) -> float:
        """Return the metric's value over all rows."""
        return float(self.of_totals(self.totals))


def tally(metric: str, labels: Targets, predictions: Targets, probabilities: Floats | None = None) -> Tally:
    """Return what each row adds to the metric. AUROC, AUPRC and the Brier score need `probabilities`."""
    ones = np.ones(len(labels))
    thirds = np.arange(3)[:, None]
    of_totals = partial(from_totals, metric)
    if metric in (*RANKING, "brier"):
        assert probabilities is not None
        if metric in RANKING:
            columns = [1] if probabilities.shape[1] == 2 else np.unique(labels)
            return _ranking_tally(metric, [(labels == column, probabilities[:, column]) for column in columns])
        predictions = probabilities[:, 1]
    if metric in (*ERRORS, "brier"):
        # The Brier score has the same sums as the RMSE of the probabilities.
        definition = ERRORS["rmse" if metric == "brier" else metric]
        errors = definition.row_errors(labels, predictions)
        amounts = np.stack([ones, errors, errors**definition.power])
        return Tally(thirds.repeat(len(labels), axis=1), amounts, 3, of_totals)
    classes = int(max(labels.max(), predictions.max(), 1)) + 1
    places = np.stack([labels, predictions, labels]) + classes * thirds
    return Tally(places, np.stack([ones, ones, labels == predictions]), 3 * classes, of_totals)


def scorable_labels(multi_hot: Targets) -> Mask:
    """Return which labels have both a positive and a negative row. A mean over labels takes only those."""
    return np.asarray(multi_hot.any(axis=0) & ~multi_hot.all(axis=0))


def multilabel_tally(metric: str, labels: Targets, predictions: Targets, probabilities: Floats | None) -> Tally:
    """Tally the mean over labels of AUROC, AUPRC or F1. All three arrays are rows x labels."""
    is_positive = np.ascontiguousarray(labels.T, bool)
    if metric in RANKING:
        assert probabilities is not None
        return _ranking_tally(metric, zip(is_positive, np.ascontiguousarray(probabilities.T), strict=True))
    # Each label's true negatives, false positives, false negatives and true positives.
    places = 4 * np.arange(len(is_positive))[:, None] + 2 * is_positive + predictions.T

    def of_totals(totals: Totals) -> Totals:
        rejections, false_alarms, misses, hits = (totals[..., cell::4] for cell in range(4))
        is_scored = (hits + misses > 0) & (rejections + false_alarms > 0)
        with np.errstate(invalid="ignore"):
            return _mean_ratio(2 * hits * is_scored, (2 * hits + misses + false_alarms) * is_scored)

    return Tally(places, np.ones(places.shape), 4 * len(is_positive), of_totals)


def _ranking_tally(metric: str, columns: Iterable[tuple[Mask, Floats]]) -> Tally:
    """Tally the mean AUROC or AUPRC of some classes, given which rows have each, and its probabilities."""
    places, ends = [], [0]
    for positive, probabilities in columns:
        depths = -probabilities
        levels = np.append(np.unique(depths[positive]), np.inf)
        level = np.searchsorted(levels, depths)
        third = np.where(positive, 0, np.where(levels[level] == depths, 1, 2))
        places.append(ends[-1] + third * len(levels) + level)
        ends.append(ends[-1] + 3 * len(levels))

    def of_totals(totals: Totals) -> Totals:
        per_class = np.array([from_totals(metric, totals[..., start:end]) for start, end in pairwise(ends)])
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(per_class, axis=0) / np.isfinite(per_class).sum(axis=0))

    return Tally(np.stack(places), np.ones((len(places), len(places[0]))), ends[-1], of_totals)


def compute_metric(metric: str, labels: Targets, outputs: Floats) -> float:
    """Return the metric of a model's outputs: an error of its values, or a score of its likeliest classes."""
    predictions = outputs[:, 0] if metric in ERRORS else predicted_labels(outputs)
    return tally(metric, labels, predictions, outputs).value


def predicted_labels(probabilities: Floats, thresholds: Sequence[float] | None = None) -> Indices:
    """Return each row's likeliest class, once each probability is divided by its class's threshold."""
    if thresholds is not None:
        probabilities = probabilities / np.array(thresholds)
    return np.asarray(probabilities.argmax(axis=1))


def sign(metric: str) -> int:
    """Return the factor, 1 or -1, that makes higher values of this metric better."""
    return -1 if metric in ERRORS else 1


def signed(metric: str, value: float | None) -> float | None:
    """Turn a metric's value into a strategy's score, where higher is better, or back."""
    if not value:
        return value
    return sign(metric) * value
