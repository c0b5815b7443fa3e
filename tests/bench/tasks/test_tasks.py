"""The registry of tasks, and what strategies and stored files know of a task."""

import json
from dataclasses import replace
from functools import partial

import pytest
from toy_tasks import Point, Share, toy_labels

from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.metadata.model import ModelMetadata
from nas1d.bench.results.study_file import read_study
from nas1d.bench.tasks import TASKS, task_named
from nas1d.harness.study.manifest import as_in_study
from nas1d.strategies.core.errors import InputError
from nas1d.strategies.core.simulation import simulated_context
from nas1d.strategies.frugal.scorer import Scorer
from support import FIXTURES, waves


@pytest.mark.parametrize("task", [Share, Point])
def test_frugal_ranks_a_toy_tasks_networks_by_how_near_they_come(task):
    labels = toy_labels(task)
    context = replace(
        simulated_context(0, None),
        shape=task().shape(32, 1, ()),
        validation_labels={None: labels},
        score=partial(task().objective, task.metrics[0]),
    )
    scorer, exact = Scorer(context, [None]), labels.reshape(240, -1)
    assert (scorer.losses(exact) == 0).all()
    assert scorer.best_ensemble([exact + 0.1, exact - 0.1, exact + 5]) == 2


def test_a_study_does_not_resume_under_another_task(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, Share.name, Share())
    before, after = (make_dataset("toy", waves()["x"], toy_labels(Share), task=name) for name in ("share", None))
    assert before.fingerprint == after.fingerprint
    entry = before.describe() | {"split_by": "row", "metric": Share.metrics[0]}
    study = read_study(ResultsFolder(FIXTURES / "version_3/study")).study.updated(datasets=[entry])
    with pytest.raises(InputError, match="holds a study with --task share"):
        as_in_study(after, study, ResultsFolder(tmp_path))


def test_a_model_that_does_not_name_its_task_gets_it_from_its_classes():
    files = list(FIXTURES.glob("version_[123]/**/model.json"))
    assert files
    for file in files:
        stored = json.loads(file.read_text())
        assert ModelMetadata.from_json(stored).task == "classification"
        stored |= {"classes": [], "positive": None, "pooling": None, "calibration": None, "metric": "rmse"}
        assert ModelMetadata.from_json(stored).task == "regression"


def test_an_unknown_task_is_refused_by_name():
    with pytest.raises(InputError, match="'ranking' is unknown"):
        task_named("ranking")
