"""Side features from a table or from Python, through every command that uses the model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nas1d.harness.api import InputError, Model, search
from support import finish, start, table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 40)).astype(np.float32)
SIDE = pd.DataFrame({"age": RNG.uniform(20, 80, 240).round(), "sex": RNG.choice(["F", "M"], 240)})
Y = np.where(SIDE["sex"] == "M", "a", np.where(SIDE["age"] > 50, "b", "c"))
SIDE.loc[::30, "age"] = np.nan
TABLE = pd.concat([SIDE, pd.DataFrame(X).add_prefix("s")], axis=1).assign(label=Y)
RIDGE = '[choices]\nhead = "ridge"\nfeatures = 64\nkernel = 7\nnormalization = "none"\n'
WINDOWED = """
windows = true
space = "modern"
[choices]
head = "average"
length = 16
filters = 8
conv_layers = 1
learning_rate = 0.02
batch_size = 16
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a folder with a table, and the study of a windowed network on it."""
    path = tmp_path_factory.mktemp("features")
    TABLE.to_csv(path / "rows.csv", index=False)
    (path / "study.toml").write_text(WINDOWED)
    finish(start(*run_arguments(path), "--features", "age,sex"))
    return path


def run_arguments(folder):
    flags = ["--strategies", "random", "--repeats", 1, "--trials", 1, "--epochs", 20, "--gpus", "none"]
    return ["run", folder / "rows.csv", "--config", folder / "study.toml", "--out", folder / "study", *flags]


@pytest.fixture
def model(folder):
    return next(folder.glob("study/models/*"))


def test_the_study_learns_from_the_features_reports_them_and_resumes_only_with_them(folder, command):
    assert table(folder / "study", "runs")["test_score"][0] > 0.8
    command("report", folder / "study")
    assert "join 2 features" in (folder / "study/report/figures/rows.network-1.svg").read_text()
    assert "age, sex (F=0, M=1)" in (folder / "study/report/index.html").read_text()
    assert "other data" in finish(start(*run_arguments(folder), "--features", "age"), status=2)[1]


def test_predict_and_evaluate_find_the_features_by_name(folder, model, command, tmp_path):
    stored = table(folder / "study", "predictions").filter(pl.col("row").is_in(np.flatnonzero(SIDE["sex"] == "M")))
    rows = stored["row"].to_numpy()
    TABLE.iloc[rows].drop(columns="age").assign(sex="m", AGE=SIDE["age"]).to_csv(tmp_path / "in.csv", index=False)
    np.savez(tmp_path / "in.npz", x=X[rows], sex=["M"] * len(rows), features=SIDE["age"][rows], feature_names=["age"])
    for path in tmp_path.glob("in.*"):
        command("predict", model, path, "--out", tmp_path / "out.csv")
        probabilities = pl.read_csv(tmp_path / "out.csv").select("^probability_.*$")
        np.testing.assert_allclose(probabilities, stored["probabilities"].to_list(), atol=1e-5)
    TABLE.assign(age=12 * SIDE["age"]).to_csv(tmp_path / "months.csv", index=False)
    assert "Is it in another unit?" in command("evaluate", model, tmp_path / "months.csv", "--by", "sex")


def test_data_without_the_features_is_refused(model, command, tmp_path):
    TABLE.rename(columns={"age": "years"}).to_csv(tmp_path / "renamed.csv", index=False)
    np.savez(tmp_path / "none.npz", x=X, y=Y)
    np.savez(tmp_path / "unnamed.npz", x=X, y=Y, features=np.ones((240, 2)))
    for path in tmp_path.glob("*.*"):
        for name in ("predict", "evaluate"):
            assert "'age'" in command(name, model, path, status=2)


@pytest.mark.parametrize("form", ["onnx", "litert"])
def test_export_is_checked_with_gaps_in_the_features(model, form):
    assert "within" in finish(start("export", model, "--format", form))[0]


def test_python_takes_named_columns_or_a_bare_array(tmp_path):
    (tmp_path / "ridge.toml").write_text(RIDGE)
    model = search(X, Y, features=SIDE, config=tmp_path / "ridge.toml", budget=10, gpus="none", verbose=False)
    assert Model(model.folder).feature_names == ("age", "sex (F=0, M=1)")
    assert np.mean(model.predict(X, features=TABLE) == Y) > 0.8
    coded = np.column_stack([SIDE["age"], SIDE["sex"] == "M"])
    np.testing.assert_array_equal(model.predict_proba(X, features=coded), model.predict_proba(X, features=SIDE))
    for features, message in ((None, "give features="), (coded[:, 0], "a column for each"), (coded[:5], "240 rows")):
        with pytest.raises(InputError, match=message):
            model.predict(X, features=features)
