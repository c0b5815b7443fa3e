"""Multi-label data, from a file or from Python to a model, a report, predictions and an evaluation."""

import io
import json

import numpy as np
import polars as pl
import pytest
from multilabel import NAMES, as_cells, tones
from sklearn.metrics import roc_auc_score

from nas1d.harness import api
from pilot import drive
from support import finish, run, start, table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilabel")
    np.savez(folder / "tones.npz", **tones())
    size = ["--repeats", 1, "--trials", 3, "--epochs", 6, "--gpus", "none", "--trainers", 1, "--space", "modern"]
    ending, _ = run(folder / "tones.npz", "--out", folder / "out", "--strategies", "random,frugal", *size)
    assert "left out of the mean: once." in ending
    return folder


def test_predict_gives_the_logged_score_and_the_labels_above_their_thresholds(study):
    model = study / "out/models/tones.frugal.0"
    description = json.loads((model / "model.json").read_text())
    predicted = pl.read_csv(io.StringIO(finish(start("predict", model, study / "tones.npz"))[0]))
    assert predicted.columns == ["row", "prediction", *(f"probability_{name}" for name in NAMES)]
    probabilities = predicted[:, 2:].to_numpy()
    above = probabilities > description["calibration"]["thresholds"]
    assert predicted["prediction"].to_list() == as_cells(above).tolist()
    rows = table(study / "out", "splits").filter(split="test")["row"].to_numpy()
    expected = roc_auc_score(tones()["y"][rows, :3], probabilities[rows, :3])
    assert description["scores"]["test"] == pytest.approx(expected)
    assert expected > 0.9


def test_evaluate_matches_labels_by_name_and_names_those_that_it_cannot_score(study, tmp_path, command):
    model, new = study / "out/models/tones.frugal.0", tones(80, seed=1)
    renamed = [*NAMES[:3], "unheard of"]
    forms = [
        {"y": as_cells(new["y"], renamed)},
        {"y": new["y"][:, ::-1], "classes": renamed[::-1]},
        {"y": new["y"] * [1, 1, 1, 0]},
    ]
    said = []
    for form in forms:
        np.savez(tmp_path / "new.npz", x=new["x"], **form)
        said.append(" ".join(command("evaluate", model, tmp_path / "new.npz").split()))
    assert len({text.partition("labels.")[0] for text in said}) == 1
    assert "3 of the 4 labels" in said[0]
    assert "ignored: unheard of" in said[1]
    assert "negative test row: once." in said[2]
    np.savez(tmp_path / "new.npz", x=new["x"], y=["a;b", "a"] * 40)
    assert "the model knows slow" in command("evaluate", model, tmp_path / "new.npz", status=2)


def test_the_report_and_the_tui_show_each_label(study, tmp_path, command):
    command("report", study / "out", "--out", tmp_path / "report")
    labels, clinical = (pl.read_csv(tmp_path / f"report/{name}.csv") for name in ("labels", "clinical"))
    assert set(labels["label"]) == set(clinical["label"]) == set(NAMES)
    assert labels.filter(pl.col("auroc").is_null())["label"].to_list() == ["once"]
    assert (tmp_path / "report/figures/tones.auroc-by-label.svg").exists()

    async def script(pilot, after):
        assert "fast, old" in await after("5")

    drive(study / "out", script, size=(120, 150))


def test_python_takes_lists_of_labels_and_predicts_a_column_for_each():
    arrays = tones()
    lists = [cell.split(";") if cell else [] for cell in as_cells(arrays["y"])]
    model = api.search(arrays["x"], lists, budget=15, metric="macro_f1", gpus="none", verbose=False)
    x = arrays["x"].copy()
    x[7] = 0
    with pytest.warns(UserWarning, match="no prediction at 7"):
        predicted = model.predict(x)
    assert predicted[7].tolist() == [None] * 4
    assert (predicted == arrays["y"][:, list(map(NAMES.index, model.classes))]).mean() > 0.85
