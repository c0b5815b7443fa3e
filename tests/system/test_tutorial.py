"""The tutorial's own commands, on a small made-up PTB-XL, and then its model on records of other kinds."""

import numpy as np
import polars as pl
import pytest
from guides import follow_guide
from ptbxl import twelve_leads, write_ptbxl
from sklearn import metrics

from ecgs import write_edf, write_muse, write_wfdb
from support import table

# Seven of them, so that each of the ten folds gets every kind.
KINDS = [["NORM", "SR"], ["IMI"], ["LVH", "AFIB"], ["IMI", "LVH"], ["NORM"], ["IMI", "SR"], ["SR"]]
DIAGNOSES = ["NORM", "MI", "HYP", "HYP;MI", "NORM", "MI"]
LABELS = ["HYP", "MI", "NORM"]
RECORDS = 140


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    write_ptbxl(folder / "ptbxl", KINDS * (RECORDS // len(KINDS)))
    (folder / "small.toml").write_text('gpus = "none"\n')
    follow_guide("tutorial.md", folder, {"--budget 5m": "--budget 25s --config small.toml"})
    return folder


def test_the_score_is_the_macro_auroc_of_fold_10(here):
    tested = table(here / "results/ptbxl", "predictions").filter(split="test")
    assert set(tested["record"].cast(int)) == {n for n in range(10, RECORDS + 1, 10) if n % len(KINDS)}
    truth = [[label in cell.split(";") for label in LABELS] for cell in tested["label"]]
    auroc = metrics.roc_auc_score(truth, tested["probabilities"].to_list())
    assert table(here / "results/ptbxl", "runs")["test_score"][0] == pytest.approx(auroc)
    assert auroc > 0.9
    assert "HYP" in (here / "results/ptbxl/report/index.html").read_text()


def test_the_table_has_each_records_diagnoses(here):
    found = pl.read_csv(here / "diagnoses.csv")
    assert found["record"].to_list() == [f"{number:05d}_lr" for number in range(1, RECORDS + 1)]
    assert {f"probability_{label}" for label in LABELS} <= set(found.columns)
    predicted = found["prediction"].to_numpy().reshape(-1, len(KINDS))[:, : len(DIAGNOSES)]
    assert (predicted == DIAGNOSES).mean() > 0.9


def test_other_formats_rates_and_lengths_get_the_same_diagnosis(here, command, tmp_path):
    def leads(rate, seconds=10):
        return twelve_leads(999, ["IMI"], rate, seconds)

    def eight(signals):
        return {name: samples for name, samples in signals.items() if name in ("I", "II") or name.startswith("V")}

    write_wfdb(tmp_path / "a", leads(100), 100)
    write_wfdb(tmp_path / "b", leads(500), 500, unit="uV")
    write_edf(tmp_path / "c.edf", dict(reversed(leads(1000).items())), 1000)
    write_wfdb(tmp_path / "d", leads(257, seconds=35), 257)
    write_wfdb(tmp_path / "f", leads(100) | {"V1": np.zeros(1000)}, 100)
    write_muse(tmp_path / "e.xml", eight(leads(500)), "someone")
    command("predict", here / "results/ptbxl/model", tmp_path, "--out", tmp_path / "new.parquet")
    found = pl.read_parquet(tmp_path / "new.parquet")
    assert found["prediction"].to_list() == ["MI"] * 5 + [None]
    assert found["probability_MI"][:5].to_list() == pytest.approx([found["probability_MI"][0]] * 5, abs=0.05)
    assert found["reason"].to_list() == [None] * 5 + ["flat signal"]
