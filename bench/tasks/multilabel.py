"""The task of predicting any number of labels for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Indices, Targets, Texts
from nas1d.bench.data.labels.label_lists import SEPARATOR, joined_labels, read_multi_hot
from nas1d.bench.data.labels.targets import MULTILABEL
from nas1d.bench.data.readers.names import listed
from nas1d.bench.metrics import Tally, multilabel_tally, scorable_labels
from nas1d.bench.tasks.base import Classes, Doubles, RangeFormatter, Task, Tensor
from nas1d.bench.tasks.postprocessing import Postprocessing, ValidationRun
from nas1d.strategies.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from nas1d.bench.data.scaling import Scaling
    from nas1d.bench.data.units import Units
    from nas1d.bench.inference.calibration import Calibration
    from nas1d.bench.inference.pooling import Pooling

NO_LABEL = "no label"
_RIDGE_GAINS = np.logspace(0, 1.5, 16)
# Logits outside this range grow only logarithmically. In float32 a sigmoid is exactly 1 from 17 on, and rows that a
# network tells apart would tie.
_LOW_LOGIT, _HIGH_LOGIT = -20.0, 8.0
_TINY = 1e-30


class MultiLabel(Task):
    """Learns a sigmoid for each label by its binary cross-entropy. A target is a row of 0 or 1 for each label."""

    name = MULTILABEL
    metrics = ("auroc", "auprc", "macro_f1")
    multi_hot = True
    has_probabilities = True
    ignores_gain = True
    plots = ("labels",)
    label_kind = "lists of classes"
    stratum_kind = "label, among the rows that have no rarer one"

    def encode(self, y: NDArray[Any], rows: int) -> tuple[tuple[str, ...], Targets]:
        return self.encode_columns(y, rows, names=())

    def encode_columns(self, y: NDArray[Any], rows: int, names: Classes) -> tuple[tuple[str, ...], Targets]:
        classes, targets = read_multi_hot(y, rows, names)
        if not scorable_labels(targets).any():
            raise InputError("every row has the same labels; some label must be in some rows and not in others")
        return classes, targets

    def decode(self, targets: Targets, classes: Classes | Texts) -> NDArray[Any]:
        return joined_labels(targets, classes)

    def parse(self, texts: pl.Series, classes: Classes) -> Targets:
        import polars as pl

        labels = texts.str.split(SEPARATOR).to_frame("label").with_row_index().explode("label")
        rows, names = labels.filter(pl.col("label") != "").get_columns()
        targets = np.zeros((len(texts), len(classes)), np.uint8)
        targets[rows.to_numpy(), names.cast(pl.Enum(classes)).to_physical().to_numpy()] = 1
        return targets

    def class_counts(self, targets: Targets, classes: Classes) -> dict[str, int]:
        return dict(zip(classes, targets.sum(axis=0).tolist(), strict=True))

    def strata(self, targets: Targets) -> Indices:
        return np.unique(_rarest_labels(targets)[1], return_inverse=True)[1]

    def output_count(self, classes: Classes) -> int:
        return len(classes)

    def starting_logits(self, targets: Targets) -> Floats:
        """Start at each label's prevalence, or the first epochs would go to learning that most labels are rare."""
        positives = targets.sum(axis=0)
        return np.asarray(np.log((positives + 0.5) / (len(targets) - positives + 0.5)), np.float32)

    def training_losses(self, ops: Any, logits: Tensor, targets: Tensor, soft_targets: Tensor | None) -> Tensor:
        return ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True), axis=1)

    def outputs_and_losses(self, logits: Floats, targets: Targets, scaling: Scaling | None) -> tuple[Any, Doubles]:
        from scipy.special import expit

        losses = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - targets * logits
        return expit(_with_short_tails(np, logits)), losses.mean(axis=1, dtype=np.float64)

    def output_layer(self, keras: Any, logits: Tensor, scaling: Scaling | None) -> Tensor:
        return keras.layers.Activation("sigmoid", dtype="float32")(_with_short_tails(keras.ops, logits))

    def ridge_targets(self, targets: Targets, outputs: int) -> Doubles:
        return 2 * targets.astype(np.float64) - 1

    def ridge_gain(self, fitted: Doubles, wanted: Doubles) -> tuple[float, float]:
        # Without smoothing, rows that are all told apart would ask for infinite confidence.
        smoothed = (1 + wanted * len(wanted) / (len(wanted) + 1)) / 2
        losses = [(np.logaddexp(0, gain * fitted) - smoothed * gain * fitted).mean() for gain in _RIDGE_GAINS]
        return float(_RIDGE_GAINS[np.argmin(losses)]), float(min(losses))

    def fit_postprocessing(self, run: ValidationRun) -> Postprocessing:
        from nas1d.bench.data.units import Units
        from nas1d.bench.inference.label_calibration import calibrate_labels

        outputs = run.read_outputs()
        held_out = np.flatnonzero(~np.isnan(outputs[:, 0]))
        if not len(held_out):
            return Postprocessing()
        units = Units.of(run.unit_keys[held_out])
        logits = units.mean(_logits(np, outputs[held_out]))
        return Postprocessing(calibrate_labels(run.targets[held_out][units.firsts], logits))

    def calibration_layers(self, keras: Any, outputs: Tensor, calibration: Calibration) -> Tensor:
        logits = keras.layers.Rescaling(calibration.slope, calibration.shifts)(_logits(keras.ops, outputs))
        return self.output_layer(keras, logits, scaling=None)

    def pool(
        self, units: Units, outputs: Floats, pooling: Pooling | None = None, thresholds: Sequence[float] | None = None
    ) -> Floats:
        """Return the probabilities of each unit's mean logits."""
        from scipy.special import expit

        if len(units.firsts) == len(outputs):
            return outputs
        return np.asarray(expit(units.mean(_logits(np, outputs))), outputs.dtype)

    def decide(self, outputs: Floats, thresholds: Sequence[float] | None = None) -> Targets:
        return (outputs > np.array(0.5 if thresholds is None else thresholds)).astype(np.uint8)

    def python_predictions(self, predictions: Targets, classes: Classes | Texts) -> NDArray[Any]:
        """Return rows x labels of 0 or 1, as scikit-learn does."""
        return predictions.astype(np.int64)

    def tally(self, metric: str, targets: Targets, predictions: Targets, outputs: Floats | None) -> Tally:
        return multilabel_tally(metric, targets, predictions, outputs)

    def objective(self, metric: str, targets: Targets, outputs: Floats) -> float:
        """Return the score with thresholds like a final model's. At 0.5, the rare labels would count for nothing."""
        from nas1d.bench.inference.label_calibration import f1_thresholds

        thresholds = f1_thresholds(outputs) if metric == "macro_f1" else None
        return float(np.nan_to_num(self.score(metric, targets, outputs, thresholds)))

    def baseline_name(self, metric: str) -> str:
        return "constant prediction"

    def baseline_outputs(self, metric: str, targets: Targets, classes: Classes) -> Doubles:
        return np.ones(len(classes))

    def describe(self, targets: Targets, classes: Classes, format_range: RangeFormatter) -> str:
        return (
            f"multi-label with {len(classes)} labels ({listed(classes, 8)}), {targets.sum() / len(targets):.1f} a row"
        )

    def stratum_names(self, targets: Targets, classes: Classes, format_range: RangeFormatter) -> list[str]:
        order, ranks = _rarest_labels(targets)
        names = [*(classes[label] for label in order), NO_LABEL]
        return [names[rank] for rank in np.unique(ranks)]


def _rarest_labels(targets: Targets) -> tuple[Indices, Indices]:
    """Return the labels from the commonest, and the place among them of each row's rarest. No label comes last."""
    order = np.argsort(-targets.sum(axis=0, dtype=np.int64), kind="stable")
    from_last = targets[:, order[::-1]].argmax(axis=1)
    return order, np.where(targets.any(axis=1), len(order) - 1 - from_last, len(order))


def _with_short_tails(ops: Any, logits: Tensor) -> Tensor:
    """Return logits in the same order, whose sigmoids stay apart. `ops` is NumPy or `keras.ops`."""
    above, below = ops.maximum(logits - _HIGH_LOGIT, 0.0), ops.maximum(_LOW_LOGIT - logits, 0.0)
    return ops.clip(logits, _LOW_LOGIT, _HIGH_LOGIT) + ops.log(above + 1.0) - ops.log(below + 1.0)


def _logits(ops: Any, probabilities: Tensor) -> Tensor:
    """Undo a sigmoid. `ops` is NumPy or `keras.ops`."""
    return ops.log(ops.maximum(probabilities, _TINY)) - ops.log(ops.maximum(1.0 - probabilities, _TINY))
