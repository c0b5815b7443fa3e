"""`annotate` and `--lead-map`, with models whose answers are known."""

from html.parser import HTMLParser

import edfio
import numpy as np
import polars as pl
import pytest
import wfdb
from set_models import height_model

from ecgs import FIRST_PEAK, PERIOD, heart, write_wfdb
from nas1d.bench.annotation.reading import chunks
from nas1d.harness.api import InputError, annotate

pytestmark = pytest.mark.slow

RATE = 250
BEATS = {"beats": True, "annotator": "atr", "band": (0.7, 30.0)}


def recording(seconds, *gains):
    """Return an ECG whose beats span about 1.3 mV, times a gain in each (start, end, gain)."""
    beats = heart(0, RATE, 8) - 0.1 * np.sin(np.arange(8 * RATE) / RATE)
    x = np.resize(beats, seconds * RATE)
    for start, end, gain in gains:
        x[round(start * RATE) : round(end * RATE)] *= gain
    return x


def spans(episodes, label):
    return episodes.filter(label=label).select("start_s", "end_s").to_numpy()


def near(*expected, within):
    return pytest.approx(np.array(expected, float), abs=within)


@pytest.fixture(scope="module")
def window_model(tmp_path_factory):
    return height_model(tmp_path_factory.mktemp("windows") / "model", window=4.0, intervals=True)


@pytest.fixture(scope="module")
def beat_model(tmp_path_factory):
    return height_model(tmp_path_factory.mktemp("beats") / "model", classes=("N", "V"), context=True, **BEATS)


def faulty_recording():
    x = recording(300, (40, 100, 2), (130, 150, 0), (200, 203, np.nan))
    x[240 * RATE : 260 * RATE] = np.clip(30 * x[240 * RATE : 260 * RATE], -3, 3)
    return x


def test_the_files_agree_on_episodes_and_on_what_could_not_be_read(command, window_model, tmp_path, out):
    write_wfdb(tmp_path / "day", {"V5": recording(300), "MLII": faulty_recording()}, RATE)
    printed = command("annotate", window_model, tmp_path / "day.hea", "--lead-map", "ECG=MLII", "--out", out)
    episodes = pl.read_csv(out / "episodes.csv")
    assert episodes.columns == ["record", "label", "start_s", "end_s"]
    assert spans(episodes, "high") == near([40, 100], within=2.1)
    assert spans(episodes, "unreadable: flat signal") == near([130, 150], within=0)
    assert spans(episodes, "unreadable: missing signal") == near([200, 203], within=0)
    assert spans(episodes, "unreadable: clipped signal") == near([240, 260], within=0)
    assert episodes["start_s"].to_list() == [0, *episodes["end_s"][:-1]]
    assert episodes["end_s"][-1] == 300

    burden = pl.read_csv(out / "burden.csv")
    high_s = np.ptp(spans(episodes, "high"))
    assert burden.filter(label="high").row(0)[2:] == pytest.approx((1, high_s, high_s / 257, high_s), abs=1e-5)
    assert "85.7% could be read" in printed

    marks = wfdb.read_annotations(out / "day", annotator="ann")
    rows = list(zip(marks.sample / marks.fs, marks.symbol, marks.subtype, marks.aux_note, strict=True))
    rhythms = [(start, f"({label.partition(':')[0]}") for _, label, start, _ in episodes.rows()]
    assert [(time, note) for time, symbol, _, note in rows if symbol == "+"] == rhythms
    assert [row for row in rows if row[1] == "~"][:2] == [(130, "~", -1, "flat signal"), (150, "~", 0, "")]


@pytest.mark.parametrize("kind", ["window_model", "beat_model"])
def test_where_the_chunks_are_cut_changes_nothing(request, monkeypatch, tmp_path, kind):
    model = request.getfixturevalue(kind)
    write_wfdb(tmp_path / "day", {"ECG": faulty_recording()}, RATE)
    whole = annotate(model, tmp_path / "day.hea")
    monkeypatch.setattr(chunks, "_MAX_CHUNK_SECONDS", 23)
    monkeypatch.setattr(chunks, "_MIN_MARGINS_IN_CHUNK", 0)
    assert annotate(model, tmp_path / "day.hea").rows() == whole.rows()


def test_every_beat_keeps_its_own_class(command, beat_model, tmp_path, out):
    peaks = FIRST_PEAK + PERIOD * np.arange(75)
    tall = [10, 30, 31, 50]
    x = recording(60, *((peaks[beat] - 0.3, peaks[beat] + 0.4, 2) for beat in tall))
    write_wfdb(tmp_path / "a", {"ECG": x}, RATE)
    command("annotate", beat_model, tmp_path / "a.hea", "--out", out)
    marks = wfdb.read_annotations(out / "a", annotator="ann")
    assert marks.sample / RATE == pytest.approx(peaks[: len(marks.sample)], abs=0.01)
    assert len(marks.sample) >= 74
    assert np.flatnonzero(np.array(marks.symbol) == "V").tolist() == tall
    expected = [[peaks[first] - 0.4, peaks[last] + 0.4] for first, last in ((10, 10), (30, 31), (50, 50))]
    assert spans(pl.read_csv(out / "episodes.csv"), "V") == near(*expected, within=0.01)
    assert pl.read_csv(out / "burden.csv").filter(label="V")["episodes", "beats"].row(0) == (3, 4)


def test_beats_that_had_their_records_label_are_smoothed_and_time_without_beats_has_no_label(tmp_path):
    model = height_model(tmp_path / "model", beats=True)
    x = recording(120, (8.2, 8.9, 2), (24, 64, 2))
    x[80 * RATE : 88 * RATE] = 0.05 * np.sin(np.linspace(0, 4 * np.pi, 8 * RATE))
    write_wfdb(tmp_path / "a", {"ECG": x}, RATE)
    episodes = annotate(model, tmp_path / "a.hea")
    assert spans(episodes, "high") == near([24, 64], within=0.5)
    assert spans(episodes, "unreadable: no beat found") == near([81.7, 86.5], within=0.1)


def test_a_model_of_whole_records_slides_along_and_pads_what_is_shorter(tmp_path):
    model = height_model(tmp_path / "model", fields={"unequal_lengths": True, "shortest": 500})
    write_wfdb(tmp_path / "a", {"ECG": recording(120, (30, 60, 2), (100, 104, np.nan), (110, 116, np.nan))}, RATE)
    episodes = annotate(model, tmp_path / "a.hea")
    assert spans(episodes, "high") == near([30, 60], within=5)
    assert episodes.drop("record").rows()[-3:] == [
        ("low", 104, 110),
        ("unreadable: missing signal", 110, 116),
        ("unreadable: too short", 116, 120),
    ]


def test_an_ecgs_offset_and_drift_change_nothing(window_model, tmp_path):
    x = recording(120, (40, 80, 2))
    write_wfdb(tmp_path / "level", {"ECG": x}, RATE)
    write_wfdb(tmp_path / "drifting", {"ECG": x + 8 + 4 * np.sin(np.linspace(-np.pi / 2, 5.5 * np.pi, len(x)))}, RATE)
    episodes = annotate(window_model, tmp_path).drop("record").rows()
    assert [label for label, *_ in episodes] == ["low", "high", "low"] * 2
    assert episodes[:3] == episodes[3:]


def test_several_labels_overlap(tmp_path, out):
    model = height_model(tmp_path / "model", ("tall", "très → grand"), "multilabel", window=4.0, intervals=True)
    write_wfdb(tmp_path / "a", {"ECG": recording(100, (20, 80, 2), (40, 60, 1.7))}, RATE)
    episodes = annotate(model, tmp_path / "a.hea", out=out)
    assert episodes["label"].to_list() == ["tall", "très → grand"]
    assert episodes["start_s", "end_s"].to_numpy() == near([20, 80], [40, 60], within=2.1)
    notes = wfdb.read_annotations(out / "a", annotator="ann").aux_note
    assert notes == ["(none", "(tall", "(tall;très \\u2192 grand", "(tall", "(none"]


def test_a_pause_is_marked_and_later_times_follow_the_clock(window_model, tmp_path):
    signal = edfio.EdfSignal(recording(60, (40, 60, 2)), RATE, label="ECG", physical_dimension="mV")
    edfio.Edf([signal], annotations=[edfio.EdfAnnotation(0, None, "start")]).write(tmp_path / "a.edf")
    content = (tmp_path / "a.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in range(59, 29, -1):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second + 25))
    (tmp_path / "a.edf").write_bytes(content)
    episodes = annotate(window_model, tmp_path / "a.edf")
    assert spans(episodes, "unreadable: paused") == near([30, 55], within=0)
    assert spans(episodes, "high") == near([65, 85], within=2.1)


def test_a_bad_record_costs_the_others_nothing_and_a_second_run_leaves_no_old_file(
    command, window_model, tmp_path, out
):
    folder = tmp_path / "records"
    for name in ("good", "cut", "gone"):
        write_wfdb(folder / name, {"ECG": recording(20)}, RATE)
    write_wfdb(folder / "other", {"V5": recording(20)}, RATE)
    write_wfdb(folder / "brief", {"ECG": recording(3)}, RATE)
    write_wfdb(folder / "flat", {"ECG": 0 * recording(20)}, RATE)
    write_wfdb(folder / "scaled", {"ECG": 12 * recording(20)}, RATE)
    (folder / "cut.dat").write_bytes((folder / "cut.dat").read_bytes()[:3000])
    printed = command("annotate", window_model, folder, "--out", out)
    assert "other: no lead ECG (it has V5; pair them with --lead-map" in printed
    assert "scaled: it is on another scale" in printed
    assert "  cut: " in printed
    assert pl.read_csv(out / "episodes.csv").rows() == [
        ("brief", "unreadable: too short", 0, 3),
        ("flat", "unreadable: flat signal", 0, 20),
        ("gone", "low", 0, 20),
        ("good", "low", 0, 20),
    ]
    (out / "mine.ann").write_text("the user's own")
    command("annotate", window_model, folder / "good.hea", "--out", out)
    assert sorted(path.name for path in out.glob("*.ann")) == ["good.ann", "mine.ann"]


def test_another_signal_gets_no_ecg_wording_and_its_labels_stay_text(command, tmp_path, out):
    label = '=<script>"x"</script>'
    settings = {"leads": ("x",), "units": ("g",), "rate": 50.0, "ecg": False, "window": 2.0, "intervals": True}
    model = height_model(tmp_path / "model", ("still", label), **settings)
    x = np.sin(np.arange(3000)) * np.repeat([0.4, 1.5, 0.4], 1000)
    np.savetxt(tmp_path / "walk <1>.txt", x)
    flags = ["--rate", 50, "--file-unit", "g", "--file-leads", "x", "--out", out]
    printed = command("annotate", model, tmp_path / "walk <1>.txt", *flags)
    assert spans(pl.read_csv(out / "episodes.csv"), f"'{label}") == near([20, 40], within=1.1)
    assert (out / "walk <1>.ann").exists()
    tags, texts, parser = set(), [printed], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((out / "index.html").read_text())
    assert "script" not in tags
    assert {label, "walk <1>"} <= set(texts)
    assert [word for word in ("ECG", "lead", "beat", "mV", "medical") if word in "".join(texts)] == []


def test_side_features_come_from_a_table(command, tmp_path, out):
    model = height_model(tmp_path / "model", window=4.0, features=("smoker",))
    for name in "ab":
        write_wfdb(tmp_path / "records" / name, {"ECG": recording(20)}, RATE)
    (tmp_path / "people.csv").write_text("record,smoker\na,no\nb,yes\n")
    for name, target in (("annotate", out), ("predict", tmp_path / "p.csv")):
        arguments = [name, model, tmp_path / "records", "--out", target]
        assert "the model takes smoker, which no record gives" in command(*arguments, status=2)
        command(*arguments, "--labels", tmp_path / "people.csv")
    assert pl.read_csv(out / "episodes.csv")["label"].to_list() == ["low", "high"]
    assert pl.read_csv(tmp_path / "p.csv")["prediction"].to_list() == ["low", "high"]


def test_what_cannot_work_is_refused_before_anything_is_written(command, window_model, tmp_path, out):
    record = tmp_path / "a.hea"
    write_wfdb(tmp_path / "a", {"MLII": recording(20)}, RATE)
    regression = height_model(tmp_path / "regression", task="regression", window=4.0)
    unprepared = height_model(tmp_path / "unprepared", window=4.0, fields={"recipe": None})
    for arguments, message in (
        ([regression, record], "is a regression, which has no labels to make episodes of"),
        ([unprepared, record], "did not come from prepare"),
        ([window_model, record], "a: no lead ECG (it has MLII"),
        ([window_model, record, "--lead-map", "MLII=ECG"], "the model has no MLII (it takes ECG)"),
        ([window_model, tmp_path / "absent"], "no such file or folder"),
        ([window_model, record, "--labels", tmp_path / "people.csv"], "takes no side features"),
    ):
        assert message in command("annotate", *arguments, "--out", out, status=2)
    assert not out.exists()
    assert "holds other files" in command("annotate", window_model, record, "--out", tmp_path, status=2)
    assert "cannot write" in command("annotate", window_model, record, "--out", record / "out", status=2)
    with pytest.raises(InputError, match="as in ECG=MLII"):
        annotate(window_model, record, lead_map="MLII")


@pytest.mark.parametrize("settings", [{"window": 4.0}, {"beats": True, "context": True}], ids=["windows", "beats"])
def test_the_lead_map_serves_predict_and_evaluate_on_records_and_on_rows(command, tmp_path, settings):
    model, records = height_model(tmp_path / "model", **settings), tmp_path / "records"
    for name, gain in (("a", 1), ("b", 2), ("c", 1.1), ("d", 2.1)):
        leads = {"V5": (3 - gain) * recording(12), "MLII": gain * recording(12)}
        write_wfdb(records / name, leads, RATE, comments=[f"size: {'high' if gain > 1.5 else 'low'}"])
    labelled = ["--label", "size", "--one-record-per-subject"]
    cutting = ["--beats", "--context"] if "beats" in settings else ["--window", "4s"]
    rows = tmp_path / "rows.npz"
    command("prepare", records, *labelled, *cutting, "--lead", "MLII", "--rate", 100, "--band", "none", "--out", rows)
    for source, flags in ((records, labelled), (rows, [])):
        command("predict", model, source, "--out", tmp_path / "p.csv", status=2)
        command("predict", model, source, "--lead-map", "ecg = MLII", "--out", tmp_path / "p.csv")
        assert pl.read_csv(tmp_path / "p.csv")["prediction"].to_list() == ["low", "high"] * 2
        assert "macro_f1 1.0000" in command("evaluate", model, source, *flags, "--lead-map", "ECG=MLII")
