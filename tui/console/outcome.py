"""Describes the best model: its networks, and how it does on the test rows."""

from collections import Counter
from collections.abc import Iterator

from nas1d.bench.analysis.study_analysis import StudyAnalysis
from nas1d.tui.common.clinical import clinical_table, headline, recall_table
from nas1d.tui.common.label_tables import abridged, label_table
from nas1d.tui.common.network import describe_network
from nas1d.tui.common.report_tables import as_text, dataset_title
from nas1d.tui.common.text import clock, counted, score, table


def describe_outcome(analysis: StudyAnalysis, has_room: bool = False) -> str:
    """Return the full description of a search's model. Unless it `has_room`, a table of many labels is cut."""
    if (run := analysis.best_run) is None:
        return f"The search left no model: {analysis.runs['reason'][0]}"
    networks = [
        (f"{count} x this, with other seeds:\n" if count > 1 else "") + describe_network(blueprint)
        for blueprint, count in Counter(analysis.best_networks).items()
    ]
    tables = []
    if (tested := analysis.best_test_metrics) and (by_class := recall_table(tested)):
        tables.append(table(by_class.rows))
        if tested.is_binary and (clinical := clinical_table(tested)):
            tables.append(as_text(clinical))
    if tested and (by_label := label_table(tested)):
        tables.append(as_text(by_label if has_room else abridged(by_label, "in the report")))
    place = f"The model is in {analysis.results.folder.model(run['run_id'])}"
    return "\n\n".join([model_title(analysis), *networks, "\n".join(score_lines(analysis)), *tables, place])


def model_title(analysis: StudyAnalysis) -> str:
    """Return a line on the best model's size, and on the search that found it."""
    run, members = analysis.best_run, len(analysis.best_networks)
    assert run
    if members == 0:
        title = "A model that is damaged or no longer in the folder"
    elif members == 1:
        title = "One network"
    else:
        title = f"The average of {members} networks"
    return (
        f"{title}, {counted(run['parameters'], 'parameter')}, "
        f"from {counted(run['trials'], 'trial')} in {clock(run['wall_s'])}"
    )


def score_lines(analysis: StudyAnalysis) -> Iterator[str]:
    """Yield lines on the best model's test score, and on what limits it."""
    dataset = analysis.dataset
    if (tested := analysis.best_test_metrics) is None:
        yield f"{dataset_title(analysis)}: no test rows were kept, so nothing says how well it does on new data."
        return
    yield f"{dataset_title(analysis)}: test {headline(tested)}"
    constant = analysis.baseline_name
    yield f"Split by {dataset.split_by}. The {constant} scores {score(analysis.baseline['test'])}."
    if dataset.split_by == "row" and dataset.groups:
        yield "The test rows' subjects were also trained on, so this may not hold for new subjects."
