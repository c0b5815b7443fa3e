"""Calibrates each label of a multi-label model, and chooses its threshold, on held-out rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from nas1d.bench.inference.calibration import Calibration

Array = NDArray[np.float64]

_SLOPES = (0.05, 20.0)  # above 0, so that no label's ranking of the rows changes
# The deviations of normal priors on a slope and a shift: of all labels' about 1 and 0, and of one's about those.
_SHARED_DEVIATIONS = (2.0, 2.0)
_LABEL_DEVIATIONS = (0.25, 1.0)  # the first is a share of the shared slope
# F1 is highest if a label that cannot be told is given to every row, so a threshold stays well above the prevalence.
_MIN_THRESHOLD, _MIN_OVER_PREVALENCE = 0.05, 2.0
_MIN_POSITIVES_TO_TUNE = 3  # with fewer, a label's probabilities are too rough for a low threshold


def calibrate_labels(labels: NDArray[Any], logits: Array) -> Calibration:
    """Fit Platt's scaling to each label. One with few positive rows stays near the fit to all labels together."""
    shared = _fit(labels.ravel(), logits.ravel(), np.array([1.0, 0.0]), np.array(_SHARED_DEVIATIONS))
    deviations = np.array(_LABEL_DEVIATIONS) * [shared[0], 1]
    columns = zip(labels.T.copy(), logits.T.copy(), strict=True)
    slopes, shifts = np.array([_fit(*column, shared, deviations) for column in columns]).T
    tuned = f1_thresholds(expit(slopes * logits + shifts))
    thresholds = np.where(labels.sum(axis=0) < _MIN_POSITIVES_TO_TUNE, 0.5, tuned).tolist()
    return Calibration(slopes.tolist(), shifts.tolist(), thresholds, fitted_on=len(labels))


def f1_thresholds(probabilities: NDArray[Any]) -> list[float]:
    """Return the threshold at which each label's probabilities expect the best F1, which is half of that F1.

    It needs no labels. The best threshold on a few positive rows would be mostly luck.
    """
    hits = np.sort(probabilities.T, axis=1)[:, ::-1].cumsum(axis=1, dtype=np.float64)
    positives, called = hits[:, -1], np.arange(1, len(probabilities) + 1)
    best = (hits / (called + positives[:, None])).max(axis=1)
    lowest = np.clip(_MIN_OVER_PREVALENCE * positives / len(probabilities), _MIN_THRESHOLD, 0.5)
    return list(map(float, np.maximum(best, lowest)))


def _fit(labels: NDArray[Any], logits: Array, prior: Array, deviations: Array) -> Array:
    """Return the likeliest slope and shift."""

    def loss(point: Array) -> tuple[float, Array]:
        scaled, distances = point[0] * logits + point[1], (point - prior) / deviations
        gaps = expit(scaled) - labels
        value = (np.logaddexp(0, scaled) - labels * scaled).sum() + distances @ distances / 2
        return float(value), np.array([(gaps * logits).sum(), gaps.sum()]) + distances / deviations

    return np.asarray(minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=[_SLOPES, (None, None)]).x)
