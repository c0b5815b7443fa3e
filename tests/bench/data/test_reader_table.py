"""One entry in `READERS` is enough for a new file suffix, and formats without a reader get advice."""

import json

import numpy as np
import polars as pl
import pytest

from nas1d.bench.data.loading import load_dataset
from nas1d.bench.data.readers.files import READERS, TableReader, read_sheet
from nas1d.bench.data.readers.tabular.sheet import Header, Sheet, Wanted
from nas1d.bench.data.reading import RawRows, ReadOptions
from nas1d.strategies.core.errors import InputError

X = np.random.default_rng(0).normal(size=(20, 12)).astype(np.float32)
Y = np.array(["a", "b"] * 10)


def read_json_rows(path, reading):
    content = json.loads(path.read_text())
    return RawRows(x=np.array(content["x"]), y=np.array(content["y"]))


def read_json_table(path, wanted):
    frame = pl.read_ndjson(path)
    header = Header(tuple(frame.columns), range(frame.width))
    frame.columns = list(map(str, header.columns))
    return Sheet(header, frame, row_numbers=1 + np.arange(len(frame)))


def test_a_new_reader_of_rows_serves_files_and_folders(tmp_path, monkeypatch):
    monkeypatch.setitem(READERS, ".json", read_json_rows)
    for part, rows in (("TRAIN", slice(12)), ("TEST", slice(12, None))):
        (tmp_path / f"beats_{part}.json").write_text(json.dumps({"x": X[rows].tolist(), "y": Y[rows].tolist()}))
    np.testing.assert_array_equal(load_dataset(str(tmp_path)).x[:, :, 0], X)


def test_a_new_reader_of_tables_serves_signals_and_labels_tables(tmp_path, monkeypatch):
    monkeypatch.setitem(READERS, ".jsonl", TableReader(read_json_table))
    path = tmp_path / "rows.jsonl"
    samples = pl.DataFrame(X, schema=[f"t{index}" for index in range(12)])
    samples.with_columns(label=Y, target=Y).write_ndjson(path)
    np.testing.assert_array_equal(load_dataset(str(path), ReadOptions(ignore=("target",))).x[:, :, 0], X)
    header = read_sheet(path, Wanted(ignore=("t*",))).header
    assert list(map(header.name, header.columns)) == ["label"]


@pytest.mark.parametrize("suffix", [".tsf", ".npy", ".pkl", ".joblib", ".zip", ".rar", ".dat"])
def test_rows_and_records_get_the_same_advice(records, prepare, suffix):
    path = records / f"a{suffix}"
    path.write_text("1\n")
    with pytest.raises(InputError) as caught:
        load_dataset(str(path))
    advice = str(caught.value).removeprefix(f"{path}: ")
    assert advice in prepare(status=2)
