"""What `search` found, from its results folder alone."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from nas1d.bench.analysis.intervals import score_interval
from nas1d.bench.analysis.summary import baseline, baseline_scores
from nas1d.bench.metrics import ERRORS
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.tables import Table
from nas1d.strategies.spaces import SPACES
from nas1d.strategies.spaces.blueprint import Shape
from nas1d.tui.network import describe_network
from nas1d.tui.text import clock, counted, score, table, titled

_FEW_SUBJECTS = 10


def describe_outcome(folder: ResultsFolder) -> str:
    study, run = folder.read_study(), Table(folder, "runs").read().row(0, named=True)
    if run["best_trial"] is None:
        return f"The search left no model: {run['reason']}"
    dataset, place = study["datasets"][0], folder.model(run["run_id"])
    members = json.loads((place / "model.json").read_bytes())["trials"]
    shape = Shape(dataset["length"], dataset["channels"], len(dataset["classes"]) or 1)
    networks = Counter(SPACES[study["settings"]["space"]].blueprint(member["config"], shape) for member in members)
    title = "One network" if len(members) == 1 else f"The average of {len(members)} networks"
    sections = [
        f"{title}, {counted(run['parameters'], 'parameter')}, "
        f"from {counted(run['trials'], 'trial')} in {clock(run['wall_s'])}"
    ]
    for blueprint, count in networks.items():
        sections.append((f"{count} x this, with other seeds:\n" if count > 1 else "") + describe_network(blueprint))
    return "\n\n".join([*sections, *_test_report(folder, dataset, run), f"The model is in {place}"])


def _test_report(folder: ResultsFolder, dataset: dict[str, Any], run: dict[str, Any]) -> Iterator[str]:
    name, metric = titled(dataset["name"], dataset["synthetic"]), run["metric"]
    if run["test_score"] is None:
        yield f"{name}: no test rows were kept, so nothing says how well it does on new data."
        return
    tested = Table(folder, "predictions").read().filter(split="test")
    texts = tested.select("label", "prediction").to_numpy().astype(str)
    values = texts.astype(float) if metric in ERRORS else np.unique(texts, return_inverse=True)[1].reshape(texts.shape)
    unit, column = next(
        (
            (unit, column)
            for unit, column in (("subject", "group"), ("record", "record"))
            if tested[column].is_not_null().all()
        ),
        ("row", "row"),
    )
    interval = score_interval(metric, values[:, 0], values[:, 1], tested[column].to_numpy())
    count = tested[column].n_unique()
    trust = (
        f"95% interval {score(interval[0])} to {score(interval[1])}, resampled by {unit}"
        if interval
        else f"one {unit} gives no interval"
    )
    constant = baseline_scores(Table(folder, "splits").read(), metric)["test"]
    lines = [
        f"{name}: test {metric}{' (lower is better)' * (metric in ERRORS)} {score(run['test_score'])} ({trust})",
        f"On {counted(len(tested), 'row')}{'' if unit == 'row' else ' of ' + counted(count, unit)}, "
        f"split by {dataset['split_by']}. The {baseline(metric)[0]} scores {score(constant)}.",
    ]
    if dataset["split_by"] == "row" and dataset["groups"]:
        lines.append("The test rows' subjects were also trained on, so this may not hold for new subjects.")
    elif unit != "row" and count < _FEW_SUBJECTS:
        lines.append(f"With under {_FEW_SUBJECTS} test {unit}s the interval is itself rough.")
    yield "\n".join(lines)
    if metric not in ERRORS:
        by_class = tested.group_by("label").agg(
            pl.len(), (pl.col("label") == pl.col("prediction")).mean().alias("recall")
        )
        found = {label: [f"{rows:,}", score(recall)] for label, rows, recall in by_class.rows()}
        yield table(
            [
                ["class", "test rows", "recall"],
                *([label, *found.get(label, ["0", "-"])] for label in dataset["classes"]),
            ]
        )
