"""`evaluate` on records whose beats or windows have their own labels, with models whose answers are known."""

import numpy as np
import polars as pl
import pytest
from set_models import height_model

from ecgs import FIRST_PEAK, PERIOD, heart, write_beat_marks, write_wfdb

pytestmark = pytest.mark.slow

RATE = 360
APART = "--one-record-per-subject"
BEATS = {"beats": True, "annotator": "atr", "leads": ("MLII",), "rate": 500.0, "band": (0.7, 45.0)}
BY_ROW = {"unit": "row"}


@pytest.fixture
def database(tmp_path):
    """Return two of MIT-BIH's names, each with 12 annotated beats. The third is tall, and the sixth is not there."""
    for seed, name in enumerate(("100", "101")):
        x = heart(seed, RATE)
        beat = np.rint((np.arange(len(x)) / RATE - FIRST_PEAK) / PERIOD)
        write_wfdb(tmp_path / "db" / name, {"MLII": x * np.select([beat == 2, beat == 5], [2, 0.02], 1)}, RATE)
        write_beat_marks(tmp_path / "db" / name, "NNVNNVNNNNNN", RATE)
    return tmp_path / "db"


def answers(out):
    predictions = pl.read_csv(out / "predictions.csv", infer_schema=False).filter(record="100")
    return predictions["label"].to_list(), predictions["prediction"].to_list()


@pytest.mark.parametrize("context", [True, False])
def test_a_beat_model_is_scored_at_annotated_and_at_detected_peaks(command, database, tmp_path, context):
    model = height_model(tmp_path / "model", ("N", "V"), fields=BY_ROW, context=context, **BEATS)
    text = command("evaluate", model, database, APART, "--detect-peaks", "--out", tmp_path / "detected")
    assert "missed 2 of 24 annotated beats" in text
    assert answers(tmp_path / "detected") == (list("NNVNNNNNNNN"),) * 2
    # The named set has context by default, and a model from before that must still be scored on it.
    command("evaluate", model, "mitbih", "--from", database, "--out", tmp_path / "annotated")
    assert "".join(answers(tmp_path / "annotated")[1]).startswith("NNVNNN")
    assert "go with raw records" in command("evaluate", model, "mitbih", "--from", database, "--detect-peaks", status=2)


def test_a_window_model_is_scored_by_annotations_or_by_intervals(command, database, tmp_path):
    fields = BY_ROW | {"positive": "V", "positive_codes": ["V"]}
    recipe = {"leads": ("MLII",), "window": 3.0, "annotator": "atr", "annotation": "beat"}
    model = height_model(tmp_path / "model", ("not V", "V"), fields=fields, **recipe)
    command("evaluate", model, database, APART, "--out", tmp_path / "beats")
    assert answers(tmp_path / "beats") == (["V", "V", "not V"], ["V", "not V", "not V"])
    (tmp_path / "events.csv").write_text("record,event,start_s,end_s\n100,V,0,3\n")
    flags = ("--intervals", tmp_path / "events.csv", "--background", "none")
    command("evaluate", model, database, APART, *flags, "--out", tmp_path / "events")
    assert answers(tmp_path / "events") == (["V", "not V", "not V"],) * 2
