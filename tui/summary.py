"""The paper's score and run-time tables, as plain text."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from nas1d.bench.analysis.summary import (
    SCORE_COLUMNS,
    baseline,
    baseline_scores,
    cost_summary,
    most_consistent,
    score_summary,
)
from nas1d.bench.data.dataset import PARTS
from nas1d.bench.metrics import ERRORS
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.tables import Table
from nas1d.tui.text import clock, counted, score, table, titled

_FIGURES = {"best": "best", "worst": "worst", "mean": "mean", "std": "std dev"}


def summarise(folder: ResultsFolder) -> str:
    study = folder.read_study()
    order = pl.col("strategy").cast(pl.Enum([strategy["label"] for strategy in study["strategies"]]))
    runs, splits = (Table(folder, "runs").read().sort(order, "repeat"), Table(folder, "splits").read())
    sections: list[str] = []
    for dataset in study["datasets"]:
        own = pl.col("dataset") == dataset["name"]
        if len(runs.filter(own)):
            sections += _sections(folder, dataset, runs.filter(own), splits.filter(own))
    if late := (runs["wall_s"] > study["settings"]["budget"]).sum():
        sections.append(f"{counted(int(late), 'run')} took longer than the budget; wall_s in the runs table has each.")
    return "\n\n".join(sections)


def _sections(
    folder: ResultsFolder, dataset: dict[str, Any], runs: pl.DataFrame, splits: pl.DataFrame
) -> Iterator[str]:
    metric = runs["metric"][0]
    name = titled(dataset["name"], dataset["synthetic"])
    direction = " (lower is better)" if metric in ERRORS else ""
    yield f"{name}: {metric}{direction} of each run's best model, split by {dataset['split_by']}"
    constant = [baseline(metric)[0], "", *map(score, baseline_scores(splits, metric).values())]
    yield table([["strategy", "", *PARTS], *_score_rows(runs), constant], labels=2)
    costs = list(cost_summary(runs).iter_rows(named=True))
    times = [
        [cost["strategy"], str(cost["runs"]), *(clock(cost[figure]) for figure in _FIGURES), _tally(cost["outcomes"])]
        for cost in costs
    ]
    yield "Run time (h:mm:ss)\n" + table([["strategy", "runs", *_FIGURES.values(), "verdicts"], *times])
    counts = {"trials": "trials", "adaptive_trials": "past random start", "failed_trials": "failed", "epochs": "epochs"}
    work = [[cost["strategy"], *(f"{round(cost[column], 1):,g}" for column in counts)] for cost in costs]
    yield "Mean work in a run\n" + table([["strategy", *counts.values()], *work])
    yield "\n".join(_notes(folder, dataset, runs))


def _score_rows(runs: pl.DataFrame) -> Iterator[list[str]]:
    consistent = most_consistent(runs)
    for (strategy,), parts in score_summary(runs).group_by("strategy", maintain_order=True):
        for figure, title in _FIGURES.items():
            yield [str(strategy) if figure == "best" else "", title, *map(score, parts[figure])]
        for run in consistent.filter(strategy=strategy).iter_rows(named=True):
            yield ["", "most consistent", *(score(run[column]) for column in SCORE_COLUMNS.values())]


def _tally(outcomes: list[str]) -> str:
    return ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in Counter(outcomes).items())


def _notes(folder: ResultsFolder, dataset: dict[str, Any], runs: pl.DataFrame) -> Iterator[str]:
    for run in runs.filter(pl.col("status").is_in(["failed", "killed_at_limit"])).iter_rows(named=True):
        counts = "It has no score" if run["test_score"] is None else "Its best model so far is counted above"
        yield f"{run['run_id']}: {run['status'].replace('_', ' ')} ({run['reason']}). {counts}."
    if dataset["split_by"] == "row" and dataset["groups"]:
        yield "Split by row: one subject's rows lie in several parts, so these scores may not hold for new subjects."
    if runs.select("hardware", "trainers", "precision").n_unique() > 1:
        yield "The runs used different hardware, precisions or numbers of trainers, so their times do not compare."
    scored = runs.drop_nulls("val_score").sort(
        "val_score", descending=runs["metric"][0] not in ERRORS, maintain_order=True
    )
    for best in scored.head(1).iter_rows(named=True):
        yield (
            f"Best model by validation score: {score(best['val_score'])} (test {score(best['test_score'])}), "
            f"{counted(best['parameters'], 'parameter')}, in {folder.model(best['run_id'])}"
        )
    yield "These figures describe the runs; a gap between strategies may be chance, and no test was made."
