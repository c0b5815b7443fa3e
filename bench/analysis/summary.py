"""The paper's summary figures, from a results folder alone."""

import numpy as np
import polars as pl

from nas1d.bench.data.dataset import PARTS
from nas1d.bench.metrics import METRICS

SCORE_COLUMNS = dict(zip(PARTS, ("train_score", "val_score", "test_score"), strict=True))
_KEYS = ("dataset", "strategy")


def score_summary(runs: pl.DataFrame) -> pl.DataFrame:
    """A row for each data set, strategy and split. `runs` counts those that have a score."""
    score = pl.col("score")
    return (
        runs.select(*_KEYS, **SCORE_COLUMNS)
        .unpivot(PARTS, index=_KEYS, variable_name="split", value_name="score")
        .group_by(*_KEYS, "split", maintain_order=True)
        .agg(runs=score.count(), best=score.max(), worst=score.min(), mean=score.mean(), std=score.std())
    )


def most_consistent(runs: pl.DataFrame) -> pl.DataFrame:
    """Each strategy's run with the closest validation and test scores. It only describes: it uses test rows."""
    gap = (pl.col("val_score") - pl.col("test_score")).abs()
    return runs.filter(gap.is_not_null()).sort(gap, "repeat").unique(_KEYS, keep="first")


def cost_summary(runs: pl.DataFrame) -> pl.DataFrame:
    """Run times, mean counts of work, and how the runs ended."""
    wall = pl.col("wall_s")
    return runs.group_by(_KEYS, maintain_order=True).agg(
        pl.col("trials", "adaptive_trials", "failed_trials", "epochs").mean(),
        runs=pl.len(),
        best=wall.min(),
        worst=wall.max(),
        mean=wall.mean(),
        std=wall.std(),
        outcomes=pl.coalesce("verdict", "status"),
    )


def majority_scores(splits: pl.DataFrame, metric: str) -> dict[str, float]:
    """The score on each part for always naming the commonest training class, averaged over a data set's splits."""
    scores = []
    for split in splits.partition_by("repeat"):
        labels = np.unique(split["label"].to_numpy().astype(str), return_inverse=True)[1]
        parts = {part: labels[(split["split"] == part).to_numpy()] for part in PARTS}
        commonest = np.bincount(parts["train"]).argmax()
        scores.append([METRICS[metric](rows, np.full_like(rows, commonest)) for rows in parts.values()])
    return dict(zip(PARTS, np.mean(scores, axis=0).tolist(), strict=True))
