"""The best model: its networks, and how it does on the test rows."""

from collections import Counter
from collections.abc import Iterator

from nas1d.bench.analysis.findings import Findings
from nas1d.bench.analysis.intervals import FEW_UNITS, Tested, score_interval
from nas1d.bench.analysis.summary import baseline
from nas1d.bench.metrics import ERRORS
from nas1d.tui.exhibits import dataset_title, recalls
from nas1d.tui.network import describe_network
from nas1d.tui.text import clock, counted, score, table


def describe_outcome(findings: Findings) -> str:
    if (run := findings.best_run) is None:
        return f"The search left no model: {findings.runs['reason'][0]}"
    networks = [
        (f"{count} x this, with other seeds:\n" if count > 1 else "") + describe_network(blueprint)
        for blueprint, count in Counter(findings.best_networks).items()
    ]
    by_class = [table(found.rows)] if (found := recalls(findings)) else []
    place = f"The model is in {findings.results.folder.model(run['run_id'])}"
    return "\n\n".join([model_title(findings), *networks, "\n".join(score_lines(findings)), *by_class, place])


def model_title(findings: Findings) -> str:
    run, members = findings.best_run, len(findings.best_networks)
    assert run
    title = {0: "A model that is no longer in the folder", 1: "One network"}.get(members)
    return (
        f"{title or f'The average of {members} networks'}, {counted(run['parameters'], 'parameter')}, "
        f"from {counted(run['trials'], 'trial')} in {clock(run['wall_s'])}"
    )


def score_lines(findings: Findings) -> Iterator[str]:
    run, dataset, metric = findings.best_run, findings.dataset, findings.metric
    if run is None or run["test_score"] is None:
        yield f"{dataset_title(findings)}: no test rows were kept, so nothing says how well it does on new data."
        return
    tested = Tested.of(metric, [findings.best_answers])
    unit, interval = tested.unit, score_interval(metric, tested.labels, tested.predictions[0], tested.units)
    trust = f"one {unit} gives no interval"
    if interval:
        trust = f"95% interval {score(interval[0])} to {score(interval[1])}, resampled by {unit}"
    direction = " (lower is better)" * (metric in ERRORS)
    yield f"{dataset_title(findings)}: test {metric}{direction} {score(run['test_score'])} ({trust})"
    yield (
        f"On {counted(len(tested.labels), 'row')}{'' if unit == 'row' else ' of ' + counted(tested.count, unit)}, "
        f"split by {dataset['split_by']}. The {baseline(metric)[0]} scores {score(findings.baseline['test'])}."
    )
    if dataset["split_by"] == "row" and dataset["groups"]:
        yield "The test rows' subjects were also trained on, so this may not hold for new subjects."
    elif unit != "row" and tested.count < FEW_UNITS:
        yield f"With under {FEW_UNITS} test {unit}s the interval is itself rough."
