"""Makes a classifier's probabilities mean what they say, and chooses where it decides, on held-out answers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.metrics import RANKING, from_totals

FLOOR = 1e-7  # added to a network's probabilities before their logarithm, so that no one row decides a record
_SLOPES = (0.01, 20.0)
_SHIFT_PRIOR = 0.1  # keeps a class with no held-out row from vanishing


@dataclass(frozen=True)
class Calibration:
    """The probabilities are softmax(slope * log(outputs + FLOOR) + shifts)."""

    slope: float
    shifts: list[float]
    thresholds: list[float]  # they add up to 1
    fitted_on: int


def calibrate(metric: str, labels: Indices, outputs: Floats, shifted: bool) -> Calibration:
    """`outputs` have the floor. Unless it is `shifted`, it only sharpens or softens them, which changes no decision."""
    logits, classes = np.log(outputs, dtype=np.float64), outputs.shape[1]
    slope, shifts = _fit(logits, labels, shifted)
    if metric == "accuracy":
        thresholds = np.full(classes, 1 / classes)
    elif classes == 2:
        threshold = _threshold(metric, softmax(slope * logits + shifts, axis=1)[:, 1])
        thresholds = np.array([1 - threshold, threshold])
    else:
        thresholds = softmax(shifts)  # the decisions that the search chose the networks for
    return Calibration(slope, shifts.tolist(), thresholds.tolist(), len(labels))


def _fit(logits: NDArray[np.float64], labels: Indices, shifted: bool) -> tuple[float, NDArray[np.float64]]:
    """Maximum likelihood on Platt's softened targets, so that a few faultless answers do not make it certain."""
    classes = logits.shape[1]
    doubt = 1 / (np.bincount(labels)[labels] + 2)
    targets = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1)
    targets[np.arange(len(labels)), labels] = 1 - doubt

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        slope, shifts = point[0], point[1:]
        logs = log_softmax(slope * logits + shifts, axis=1)
        gaps = np.exp(logs) - targets
        gradient = np.r_[(gaps * logits).sum(), gaps.sum(axis=0) + _SHIFT_PRIOR * shifts]
        return float(_SHIFT_PRIOR * shifts @ shifts / 2 - (targets * logs).sum()), gradient

    bounds = [_SLOPES, *[(None, None) if shifted else (0, 0)] * classes]
    found = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(found[0]), found[1:]


def _threshold(metric: str, probabilities: NDArray[np.float64]) -> float:
    """Where the probabilities themselves expect the best score. The best on a few labels would be mostly luck."""
    if metric in (*RANKING, "balanced_accuracy"):
        return float(probabilities.mean())  # Youden's index peaks at the prevalence
    falling = np.sort(probabilities)[::-1]
    called, found = np.arange(1, len(falling) + 1), falling.cumsum()
    positives, negatives = found[-1], len(falling) - found[-1]
    totals = np.broadcast_arrays(negatives, positives, len(falling) - called, called, negatives - called + found, found)
    best = int(from_totals(metric, np.stack(totals, axis=1)).argmax())
    return float(np.clip(falling[best : best + 2].mean(), FLOOR, 1 - FLOOR))
