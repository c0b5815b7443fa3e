"""Makes a classifier's probabilities mean what they say, and chooses where it decides, on held-out rows.

Whatever changes a decision is cross-fitted first: it is fitted without some subjects, and judged on those.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from nas1d.bench.analysis.intervals import Estimate, estimate_lead
from nas1d.bench.analysis.jackknife import Jackknife, Predictions
from nas1d.bench.data.arrays import Floats, Indices, Texts
from nas1d.bench.metrics import RANKING, from_totals

FLOOR = 1e-7  # added to a network's probabilities before their logarithm, so that no one row decides a record
_SLOPES = (0.01, 20.0)
_SHIFT_PRIOR = 0.1  # keeps a class with no held-out row from vanishing
_FOLDS = 5
_MIN_CLUSTERS_OF_A_CLASS = 2
_MAX_LOSS_FOR_SHIFTS = 0.005  # of the metric, which better probabilities may cost

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Calibration:
    """Turns a model's outputs into the probabilities softmax(slope * log(outputs + FLOOR) + shifts).

    A multi-label model has a slope for each label, and gives sigmoid(slope * logit(outputs) + shifts).
    """

    slope: float | list[float]
    shifts: list[float]
    thresholds: list[float]  # over exclusive classes they add up to 1, and are equal if the likeliest is predicted
    fitted_on: int


@dataclass(frozen=True)
class _Fit:
    """Holds a slope and shifts, with the thresholds of each decision rule that could go with them."""

    slope: float
    shifts: Array
    rules: dict[str, Array]

    def probabilities(self, logits: Array) -> Array:
        return np.asarray(softmax(self.slope * logits + self.shifts, axis=1))


def calibrate(
    metric: str, labels: Indices, outputs: Floats, shifted: bool, subjects: Texts | Indices | None = None
) -> Calibration:
    """Fit the probabilities, and predict the likeliest class unless another rule is clearly better by `metric`.

    `outputs` have the floor. Unless they may be `shifted`, they are only sharpened or softened, which keeps the
    likeliest class. `subjects` has each row's subject or record; without it the rows count as independent.
    """
    logits = np.log(outputs, dtype=np.float64)
    # No rule changes a ranking. The AUROC of two-class decisions is their balanced accuracy.
    metric = "balanced_accuracy" if metric in RANKING else metric
    clusters = np.arange(len(labels)) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    shifted, rule = _choose(metric, labels, logits, clusters, shifted)
    fit = _fit(metric, logits, labels, shifted)
    return Calibration(fit.slope, fit.shifts.tolist(), fit.rules[rule].tolist(), fitted_on=len(labels))


def _choose(metric: str, labels: Indices, logits: Array, clusters: Indices, shifted: bool) -> tuple[bool, str]:
    """Return whether to shift the probabilities, and the name of the decision rule."""
    if clusters.max() + 1 < _FOLDS:
        return False, "likeliest"
    # A shift would all but silence a class that the held-out subjects happen to lack.
    cluster_counts = [len(np.unique(clusters[labels == label])) for label in range(logits.shape[1])]
    shifted = shifted and min(cluster_counts) >= _MIN_CLUSTERS_OF_A_CLASS
    scores = _cross_fitted_scores(metric, labels, logits, clusters, shifted)
    better = [rule for rule, score in scores.items() if _is_clearly_better(metric, score, scores["likeliest"])]
    rule = max(better, key=lambda rule: scores[rule].value, default="likeliest")
    # Shifts change which class is likeliest, so they too must do no harm.
    if shifted and scores[rule].value < scores["uncalibrated"].value - _MAX_LOSS_FOR_SHIFTS:
        return _choose(metric, labels, logits, clusters, shifted=False)
    return shifted, rule


def _cross_fitted_scores(
    metric: str, labels: Indices, logits: Array, clusters: Indices, shifted: bool
) -> dict[str, Jackknife]:
    """Score each rule's decisions, each of which was made by a fit that had not seen its cluster."""
    folds = np.random.default_rng(0).permutation(int(clusters.max()) + 1)[clusters] % _FOLDS
    decisions: dict[str, Indices] = {}
    for fold in range(_FOLDS):
        held_out = folds == fold
        fit = _fit(metric, logits[~held_out], labels[~held_out], shifted)
        probabilities = fit.probabilities(logits[held_out])
        for rule, thresholds in fit.rules.items():
            decisions.setdefault(rule, np.empty_like(labels))[held_out] = (probabilities / thresholds).argmax(axis=1)
    return {
        rule: Predictions(labels, predicted, None, clusters).jackknife(metric) for rule, predicted in decisions.items()
    }


def _is_clearly_better(metric: str, candidate: Jackknife, usual: Jackknife) -> bool:
    lead = estimate_lead(metric, [candidate], [usual])
    return isinstance(lead, Estimate) and lead.interval[0] > 0


def _fit(metric: str, logits: Array, labels: Indices, shifted: bool) -> _Fit:
    """Fit a slope and shifts, and list the decision rules that suit the metric."""
    slope, shifts = fit_slope_and_shifts(logits, labels, shifted)
    classes = logits.shape[1]
    fit = _Fit(slope, shifts, rules={"likeliest": np.full(classes, 1 / classes), "uncalibrated": softmax(shifts)})
    # These are where the probabilities themselves expect the best score. The best on a few labels is mostly luck.
    if metric == "balanced_accuracy":
        fit.rules["tuned"] = fit.probabilities(logits).mean(axis=0)  # Youden's index peaks at the prevalence
    elif metric == "macro_f1" and classes == 2:
        threshold = _macro_f1_threshold(fit.probabilities(logits)[:, 1])
        fit.rules["tuned"] = np.array([1 - threshold, threshold])
    return fit


def fit_slope_and_shifts(logits: Array, labels: Indices, shifted: bool) -> tuple[float, Array]:
    """Maximise the likelihood. The targets are softened as Platt's are, so that few predictions give no certainty."""
    classes = logits.shape[1]
    doubt = 1 / (np.bincount(labels)[labels] + 2)
    targets = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1)
    targets[np.arange(len(labels)), labels] = 1 - doubt

    def loss(point: Array) -> tuple[float, Array]:
        slope, shifts = point[0], point[1:]
        logs = log_softmax(slope * logits + shifts, axis=1)
        gaps = np.exp(logs) - targets
        gradient = np.r_[(gaps * logits).sum(), gaps.sum(axis=0) + _SHIFT_PRIOR * shifts]
        return float(_SHIFT_PRIOR * shifts @ shifts / 2 - (targets * logs).sum()), gradient

    shift_bounds = (None, None) if shifted else (0, 0)
    bounds = [_SLOPES, *[shift_bounds] * classes]
    optimum = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(optimum[0]), optimum[1:]


def _macro_f1_threshold(probabilities: Array) -> float:
    """Return the threshold at which these probabilities expect the best macro F1."""
    falling = np.sort(probabilities)[::-1]
    called, hits = np.arange(1, len(falling) + 1), falling.cumsum()
    positives, negatives = hits[-1], len(falling) - hits[-1]
    totals = np.broadcast_arrays(negatives, positives, len(falling) - called, called, negatives - called + hits, hits)
    best = int(from_totals("macro_f1", np.stack(totals, axis=1)).argmax())
    return float(np.clip(falling[best : best + 2].mean(), FLOOR, 1 - FLOOR))
