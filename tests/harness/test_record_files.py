"""Tests that a model gives text and HDF5 records the answers that it gives WFDB ones, or says what it needs."""

import h5py
import numpy as np
import polars as pl
import pytest
from set_models import height_model

from ecgs import heart, write_wfdb

pytestmark = pytest.mark.slow

MICROVOLTS = {"a": np.rint(1000 * heart(0)), "b": np.rint(2000 * heart(1))}
FLAGS = {"--rate": 500, "--file-unit": "uV", "--file-leads": "ECG"}


@pytest.mark.parametrize("source", ["texts", "stack.h5"])
def test_bare_numbers_are_scored_only_once_they_are_described(command, tmp_path, source):
    model, out = height_model(tmp_path / "model", window=4.0), tmp_path / "out.csv"
    (tmp_path / "texts").mkdir()
    for key, samples in MICROVOLTS.items():
        write_wfdb(tmp_path / "wfdb" / key, {"ECG": samples / 1000})
        np.savetxt(tmp_path / "texts" / f"{key}.txt", samples)
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file["tracings"], file["record"] = np.stack(list(MICROVOLTS.values())), list(MICROVOLTS)
    command("predict", model, tmp_path / "wfdb", "--out", out)
    wanted = pl.read_csv(out)["prediction"].to_list()
    assert len(set(wanted)) == 2

    flags = []
    for flag, value in FLAGS.items():
        assert flag in command("predict", model, tmp_path / source, *flags, status=2)
        flags += [flag, value]
    command("predict", model, tmp_path / source, *flags, "--out", out)
    assert pl.read_csv(out)["prediction"].to_list() == wanted

    table = tmp_path / "texts" / "study.csv"
    pl.DataFrame({"record": list(MICROVOLTS), "patient": ["p", "q"], "label": wanted}).write_csv(table)
    command("evaluate", model, tmp_path / source, *flags, "--labels", table, "--out", tmp_path / "report")
    assert pl.read_csv(tmp_path / "report" / "predictions.csv")["prediction"].to_list() == wanted
