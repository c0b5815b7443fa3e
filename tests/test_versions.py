"""`version_1/` was written by release 0.1.0, on synthetic waves: a study killed in its second run, and predictions."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from nas1d.harness.api import load_results
from support import TABLES, TESTS, run, snapshot, table

MODEL = "study/models/waves.random.0"


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(TESTS / "version_1", tmp_path / "old"))
    return folder


def test_a_version_1_study_opens_whole_and_is_not_changed_by_reading(old, command):
    before, results = snapshot(old), load_results("study")
    assert all(getattr(results, name).equals(table(old / "study", name)) for name in TABLES)
    assert "test 0.9167 on 12 rows" in command("report", "study", "--out", old.parent / "report")
    assert "nterrupted" in command("watch", "study")
    assert snapshot(old) == before


def test_a_version_1_model_predicts_as_it_did_and_can_be_evaluated(old, command):
    command("predict", MODEL, "waves.npz", "--out", "now.csv")
    now, then = pl.read_csv("now.csv"), pl.read_csv("predictions.csv")
    assert now[:, :3].equals(then[:, :3]) and now.columns == then.columns
    np.testing.assert_allclose(now[:, 3:], then[:, 3:], atol=1e-5)
    right = np.mean(then["prediction"].to_numpy() == np.load("waves.npz")["y"])
    said = " ".join(command("evaluate", MODEL, "waves.npz").split())
    assert f"accuracy {right:.4f}" in said and "keeps no list" in said
    (old / "records").mkdir()
    (old / "records/a.hea").touch()
    assert "no recipe" in command("predict", MODEL, "records", status=2)


def test_a_version_1_study_resumes_and_goes_on_scoring_rows(old):
    before = table(old / "study", "trials")
    run("waves.npz", "--config", "study.toml", "--out", "study")
    assert before.join(table(old / "study", "trials"), on=before.columns, how="anti", nulls_equal=True).is_empty()
    assert table(old / "study", "runs")["trials"].to_list() == [3, 3]
    assert json.loads((old / "study/models/waves.random.1/model.json").read_text())["unit"] == "row"


@pytest.mark.parametrize(
    ("file", "call"), [("study/study.json", "report study"), (f"{MODEL}/model.json", f"predict {MODEL} waves.npz")]
)
def test_a_newer_version_is_refused(old, command, file, call):
    (old / file).write_text(json.dumps(json.loads((old / file).read_text()) | {"format_version": 3}))
    assert "format version 3, and this release reads up to 2; upgrade" in command(*call.split(), status=2)
