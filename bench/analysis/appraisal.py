"""One model's answers on test rows, and the figures that a clinical paper reports of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nas1d.bench.analysis.intervals import Interval, central, exact_at_the_ends, resampled
from nas1d.bench.data.arrays import Floats, Indices, Mask, Targets
from nas1d.bench.metrics import ERRORS, RANKING, Tally, tally
from nas1d.bench.results.schemas import UNIT_COLUMNS

CLINICAL = ("auroc", "auprc", "sensitivity", "specificity", "ppv", "npv", "brier")
_MOST_CLASSES = 20  # that get clinical figures
FIGURES = pl.Schema({"figure": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64})


def one_for_each(rows: pl.DataFrame, unit: str, *within: str) -> pl.DataFrame:
    """Of a table whose rows repeat their unit's label and answer."""
    return rows if unit == "row" else rows.unique([*within, UNIT_COLUMNS[unit]], keep="first", maintain_order=True)


def clusters_of(rows: pl.DataFrame) -> pl.Series:
    """The largest unit that is known of each row, named subject, record or row."""
    return next(rows[column].alias(unit) for unit, column in UNIT_COLUMNS.items() if not rows[column].has_nulls())


def as_targets(texts: pl.Series, classes: Sequence[str]) -> Targets:
    """Labels or predictions as the tables hold them, as a metric's input."""
    if not classes:
        return texts.cast(pl.Float64).to_numpy()
    return texts.cast(pl.Enum(classes)).to_physical().cast(pl.Int64).to_numpy()


@dataclass(frozen=True)
class Appraisal:
    about: Mapping[str, Any]  # as a data set's entry in study.json
    answers: pl.DataFrame  # as the predictions table, with a row for each unit
    calibration: Mapping[str, Any] | None = None  # as in model.json

    @property
    def classes(self) -> list[str]:
        return list(self.about["classes"])

    @property
    def metric(self) -> str:
        return str(self.about["metric"])

    @property
    def unit(self) -> str:
        return str(self.about["unit"])

    @cached_property
    def labels(self) -> Targets:
        return as_targets(self.answers["label"], self.classes)

    @cached_property
    def predictions(self) -> Targets:
        return as_targets(self.answers["prediction"], self.classes)

    @cached_property
    def probabilities(self) -> Floats:
        """Units x classes, of which a regression has none."""
        flat = self.answers["probabilities"].explode().to_numpy() if self.classes else np.empty(0, np.float32)
        return flat.reshape(len(self.answers), len(self.classes))

    @property
    def cluster(self) -> str:
        """What resampling draws whole."""
        return clusters_of(self.answers).name

    @cached_property
    def clusters(self) -> Indices:
        return (clusters_of(self.answers).rank("dense").cast(pl.Int64) - 1).to_numpy()

    @property
    def cluster_count(self) -> int:
        return int(self.clusters.max()) + 1

    @cached_property
    def rarest_count(self) -> int:
        """The clusters of the class that has the fewest, among those that occur."""
        return min(len(set(self.clusters[self.labels == one])) for one in set(self.labels))

    @property
    def detected(self) -> list[str]:
        """The classes to set against the rest: the positive one if it is known, else each."""
        if self.about["positive"]:
            return [self.about["positive"]]
        return self.classes if len(self.classes) <= _MOST_CLASSES else []

    def where(self, kept: Mask) -> "Appraisal":
        return replace(self, answers=self.answers.filter(kept))

    def against_the_rest(self, name: str) -> "Appraisal":
        """As if this class were the positive one of two."""
        chance = pl.col("probabilities").list.get(self.classes.index(name))
        sides = (pl.col("label", "prediction") == name).cast(pl.Int8).cast(pl.String)
        answers = self.answers.with_columns(sides, probabilities=pl.concat_list(1 - chance, chance))
        return Appraisal({**self.about, "classes": ["0", "1"], "positive": "1"}, answers)

    def tally(self, figure: str) -> Tally:
        return tally(figure, self.labels, self.predictions, self.probabilities)

    def figures(self, names: Sequence[str]) -> pl.DataFrame:
        """Each with its 95% interval. Null where it is undefined, or where there is one cluster only."""
        tallies = list(map(self.tally, names))
        rows = []
        for name, own, draws in zip(names, tallies, resampled(tallies, self.clusters), strict=True):
            rows.append((name, own.figure, *(self._interval(name, draws) or (None, None))))
        return pl.DataFrame(rows, FIGURES, orient="row").fill_nan(None)

    @cached_property
    def headline(self) -> dict[str, Any]:
        return self.figures([self.metric]).row(0, named=True)

    @cached_property
    def clinical(self) -> pl.DataFrame:
        each = (
            self.against_the_rest(name).figures(CLINICAL).select(pl.lit(name).alias("label"), pl.all())
            for name in self.detected
        )
        return pl.concat(each)

    def _interval(self, figure: str, draws: NDArray[np.float64]) -> Interval | None:
        if self.cluster_count < 2 or np.isnan(draws).all():
            return None
        if figure in RANKING and len(self.classes) == 2 and self.rarest_count < 2:
            return None
        interval = central(draws)
        if figure in (*ERRORS, "brier"):
            return interval
        positive, called = self.labels == 1, self.predictions == 1
        counted = {"sensitivity": positive, "specificity": ~positive, "ppv": called, "npv": ~called}
        if figure in counted:
            return exact_at_the_ends(interval, len(set(self.clusters[counted[figure]])))
        return exact_at_the_ends(interval, self.cluster_count if figure == "accuracy" else self.rarest_count)
