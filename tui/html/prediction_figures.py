"""Draws one model's predictions on test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nas1d.bench.analysis.test_metrics import TestMetrics
from nas1d.tui.common.clinical import size_of, title_of
from nas1d.tui.html.canvas import COLOURS, ReportFigure, line_style, new_figure, short_label

_MAX_CLASSES_WITH_COUNTS = 20  # with more, the confusion matrix has no room for counts
_MAX_LABELS = 100
_MAX_POINTS = 2_000
_MAX_BINS, _UNITS_PER_BIN = 10, 15
_CHANCE: dict[str, Any] = {"color": "grey", "linestyle": ":", "linewidth": 1}


def prediction_figures(tested: TestMetrics) -> Iterator[ReportFigure]:
    """Yield the plots that the model's task asks for."""
    plots = tested.task.plots
    if "scatter" in plots:
        yield _scatter(tested)
    if "curves" in plots:
        yield from _curves(tested, tested.detected)
    if "labels" in plots and len(tested.unscored_labels) < len(tested.classes):
        yield _auroc_by_label(tested)
        positives = dict(tested.by_label(()).select("label", "positives").rows())
        commonest = sorted(positives, key=lambda name: -positives[name])[: len(COLOURS)]
        which = f" of the {len(commonest)} commonest labels" if len(commonest) < len(positives) else ""
        yield from _curves(tested, commonest, which)
    if "confusion" in plots:
        yield _confusion(tested)


def _auroc_by_label(tested: TestMetrics) -> ReportFigure:
    """Return each label's AUROC with its interval, the lowest first."""
    positives = tested.by_label(()).select("label", "positives")
    scored = tested.clinical.filter(figure="auroc").drop_nulls("value").join(positives, on="label")
    drawn = scored.sort("value", "label").head(_MAX_LABELS)
    figure = new_figure(title_of(tested), 1.2 + 0.16 * len(drawn))
    axes = figure.add_subplot(xlabel="AUROC", ylim=(len(drawn) - 0.5, -0.5))
    places = np.arange(len(drawn))
    axes.hlines(places, drawn["low"].to_numpy(), drawn["high"].to_numpy(), color=COLOURS[0], linewidth=1)
    axes.plot(drawn["value"], places, "o", color=COLOURS[0], markersize=4)
    axes.axvline(scored["value"].to_numpy().mean(), color="grey", linestyle="--", linewidth=1)
    names = [f"{short_label(label)} ({count:,})" for label, count in drawn.select("label", "positives").rows()]
    axes.set_yticks(places, names, size=8)
    which = "each label" if len(drawn) == len(scored) else f"the {len(drawn)} lowest labels"
    return ReportFigure(
        "auroc-by-label",
        figure,
        f"The AUROC of {which} on {size_of(tested)}, with its 95% interval and, in brackets, its positive "
        f"{tested.unit}s. The dashed line is the mean over labels.",
    )


def _curves(tested: TestMetrics, names: list[str], which: str = "") -> Iterator[ReportFigure]:
    """Yield the ROC, precision-recall and calibration curves of these classes, each against the rest."""
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    by_class = {name: tested.against_the_rest(name) for name in names}
    # A curve needs both positive and negative units.
    by_class = {name: binary for name, binary in by_class.items() if len(set(binary.labels)) == 2}
    if not by_class:
        return
    figure = new_figure(title_of(tested), 3.5)
    roc, precision, calibration = figure.subplots(1, 3, subplot_kw={"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)})
    roc.set(title="ROC", xlabel="1 - specificity", ylabel="sensitivity", aspect=1)
    precision.set(title="Precision-recall", xlabel="sensitivity", ylabel="PPV", aspect=1)
    calibration.set(title="Calibration", xlabel="predicted probability", ylabel="observed share", aspect=1)
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], **_CHANCE)
    bins = int(np.clip(len(tested.table) // _UNITS_PER_BIN, 2, _MAX_BINS))
    lines = []
    for number, binary in enumerate(by_class.values()):
        truth, probabilities, style = binary.labels, binary.probabilities[:, 1], line_style(number)
        sensitivity, specificity, ppv = (binary.tally(name).value for name in ("sensitivity", "specificity", "ppv"))
        false_rates, true_rates, _ = roc_curve(truth, probabilities)
        lines += roc.plot(false_rates, true_rates, **style)
        roc.plot(1 - specificity, sensitivity, "o", color=style["color"])
        precisions, recalls, _ = precision_recall_curve(truth, probabilities, drop_intermediate=True)
        precision.plot(recalls, precisions, drawstyle="steps-post", **style)
        precision.plot(sensitivity, ppv, "o", color=style["color"])
        precision.axhline(truth.mean(), **_CHANCE | {"color": style["color"]})
        observed, predicted = calibration_curve(truth, probabilities, n_bins=bins, strategy="quantile")
        calibration.plot(predicted, observed, marker=".", **style)
    figure.legend(lines, list(map(short_label, by_class)), loc="outside lower center", ncols=5)
    yield ReportFigure(
        "roc-pr-calibration",
        figure,
        f"ROC, precision-recall and calibration curves{which} on {size_of(tested)}. "
        "A dot marks the model's own decisions, and a dotted line chance, or perfect calibration. "
        f"Calibration is in {bins} bins of equal count.",
    )


def _confusion(tested: TestMetrics) -> ReportFigure:
    classes = len(tested.classes)
    counts = np.bincount(tested.labels * classes + tested.predictions, minlength=classes**2).reshape(classes, classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = new_figure(title_of(tested), min(7.5, 2.4 + 0.3 * classes))
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.grid(False)
    if classes <= _MAX_CLASSES_WITH_COUNTS:
        labels = list(map(short_label, tested.classes))
        axes.set_xticks(range(classes), labels, rotation=90 if max(map(len, labels)) > 4 else 0)
        axes.set_yticks(range(classes), labels)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    return ReportFigure(
        "confusion", figure, f"The confusion matrix of {size_of(tested)}, shaded by the share of each true class."
    )


def _scatter(tested: TestMetrics) -> ReportFigure:
    drawn = np.random.default_rng(0).permutation(len(tested.labels))[:_MAX_POINTS]
    figure = new_figure(title_of(tested), 4)
    axes = figure.add_subplot(xlabel="true", ylabel="predicted")
    axes.plot(tested.labels[drawn], tested.predictions[drawn], ".", color=COLOURS[0], alpha=0.6)
    axes.axline((tested.labels[0],) * 2, slope=1, color="grey", linestyle="--")
    return ReportFigure("predictions", figure, f"The model's predictions for {len(drawn):,} of {size_of(tested)}.")
