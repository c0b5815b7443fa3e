"""Tests named data sets on generated copies from a loopback server, and on the real files if they are present."""

import hashlib
import json
import shutil

import numpy as np
import pytest
from mirror import list_checksums

from ecgs import leads_of, write_beat_marks, write_wfdb
from nas1d.bench.data.ecg.detectors.peaks import find_peaks
from nas1d.harness.benchmarks.measure.peaks import measure
from support import SHARED_DATA

needs_real_data = pytest.mark.skipif(not SHARED_DATA.exists(), reason="the real data is not beside this clone")


def publish_mitbih(site):
    folder = site.root / "mitdb/1.0.0"
    for seed, name in enumerate(["100", "101", "102", "106", "114", "201", "202"]):
        write_wfdb(folder / name, leads_of(seed, 360, names=("V1", "MLII")[:: -1 if seed % 2 else 1]), 360)
        write_beat_marks(folder / name, "NLRAJVE+FQ~N", 360)
    return list_checksums(folder)


def publish_ptbxl(site):
    folder, rows = site.root / "ptb-xl/1.0.3", []
    for number, (weight, code) in enumerate(
        [(70, "NORM"), (90, "NORM"), (110, "NORM"), (50, "NORM"), (70, "IMI"), ("", "NORM")]
    ):
        for rate in (100, 500) if number else (100,):
            write_wfdb(folder / f"records{rate}/{number}", leads_of(number, rate), rate)
        rows.append(
            f"{number},{number + 10}.0,50.0,180.0,{weight},\"{{'{code}': 100.0, 'SR': 0.0}}\","
            f"records100/{number},records500/{number}\n"
        )
    (folder / "ptbxl_database.csv").write_text(
        "ecg_id,patient_id,age,height,weight,scp_codes,filename_lr,filename_hr\n" + "".join(rows)
    )
    return list_checksums(folder)


def publish_archive(site):
    files = []
    for part in ("TRAIN", "TEST"):
        text = "@classLabel true 1 2\n@data\n" + "".join(f"{row},{len(part)},0.5:{row % 2 + 1}\n" for row in range(20))
        name = f"Tiny_{part}.ts"
        (site.root / name).write_text(text)
        files.append(
            {
                "key": name,
                "checksum": f"md5:{hashlib.md5(text.encode()).hexdigest()}",
                "links": {"self": f"{site.url}/{name}"},
            }
        )
    pages = site.root / "api/communities/tsml"
    pages.mkdir(parents=True)
    (pages / "records-size=25&sort=oldest").write_text(
        json.dumps({"hits": {"hits": [{"files": []}]}, "links": {"next": f"{site.url}/more"}})
    )
    (site.root / "more").write_text(json.dumps({"hits": {"hits": [{"files": files}]}, "links": {}}))
    return site.root


SETS = {
    "mitbih": (publish_mitbih, "101.dat"),
    "ptbxl-bmi": (publish_ptbxl, "1.dat"),
    "ucr:tiny": (publish_archive, "TEST.ts"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_a_download_that_fails_is_resumed_and_is_then_never_repeated(site, command, name, tmp_path):
    publish, site.server.victim = SETS[name]
    copy = publish(site)
    for site.server.spoil, cause in (
        (lambda data: data[:-9], "cut off"),
        (lambda data: data[::-1], "checksum is wrong"),
    ):
        assert cause in command("inspect", name, status=2)
        assert not [
            path
            for path in (tmp_path / "cache").rglob("*")
            if path.name.endswith(SETS[name][1]) and "201" not in path.name
        ]
    site.server.victim = ()
    fetched = command("inspect", name, "--json")
    site.server.asked.clear()
    assert command("inspect", name, "--json") == fetched == command("inspect", name, "--json", "--from", copy)
    assert site.server.asked == []
    command("prepare", name, "--out", tmp_path / "saved.npz")
    assert (
        json.loads(command("inspect", tmp_path / "saved.npz", "--json"))["fingerprint"]
        == json.loads(fetched)["fingerprint"]
    )
    shutil.rmtree(tmp_path / "cache")
    site.server.shutdown()
    site.server.server_close()
    assert "cannot be reached" in command("inspect", name, status=2)


def test_mitbih_has_aami_classes_and_the_standard_split_with_its_known_overlap(site, command, tmp_path):
    text = command("prepare", "mitbih", "--from", publish_mitbih(site), "--out", tmp_path / "m.npz")
    assert "Found 7 of MIT-BIH's 48" in text
    assert "one person" in text
    with np.load(tmp_path / "m.npz") as arrays:
        assert "".join(arrays["y"][arrays["records"] == "114"]) == "NNNSSVVFQN"
        assert set(arrays["records"][arrays["split"] == "test"]) == {"100", "202"}
        assert set(arrays["groups"]) == {"100", "101", "106", "114", "201"}
        assert (arrays["x"][:, 100, 0] > 0.7).all()
    assert "subject 201 on both sides" in command("inspect", tmp_path / "m.npz")


def test_ptbxl_bmi_fetches_only_the_records_it_uses_at_their_best_rate(site, command, tmp_path):
    publish_ptbxl(site)
    assert "Found 4 of PTB-XL's 4" in command("prepare", "ptbxl-bmi", "--out", tmp_path / "p.npz")
    signals = {path.partition("records")[2] for path in site.server.asked if path.endswith(".dat")}
    assert signals == {"100/0.dat", "500/1.dat", "500/2.dat"}
    with np.load(tmp_path / "p.npz") as arrays:
        assert dict(zip(arrays["groups"], arrays["y"], strict=True)) == {
            "10": "normal",
            "11": "overweight",
            "12": "obese",
        }


def test_an_unknown_archive_name_is_said_to_be(site, command):
    publish_archive(site)
    assert "no data set named Huge" in command("inspect", "ucr:Huge", status=2)
    assert "not the name" in command("inspect", "ucr:../x", status=2)


@pytest.mark.slow
@needs_real_data
def test_the_detector_keeps_its_figures_on_mitbih():
    sensitivity, precision, outside_flutter = measure(SHARED_DATA / "mitdb", find_peaks)
    assert min(sensitivity, outside_flutter) > 0.995
    assert precision > 0.99


@pytest.mark.slow
@needs_real_data
def test_every_real_file_goes_through_its_command(command, tmp_path):
    formats = SHARED_DATA / "formats"
    archives = [path for path in (SHARED_DATA / "archive").iterdir() if path.is_dir()]
    inspected = {
        path.name: json.loads(command("inspect", path, "--json"))
        for path in [*archives, *formats.glob("*.csv"), *formats.glob("*.txt")]
    }
    assert {name for name, metadata in inspected.items() if metadata["task"] == "regression"} == {
        "FloodModeling1",
        "Covid3Month",
    }
    shapes = {
        name: (metadata["rows"], metadata["length"], metadata["channels"], len(metadata["classes"]))
        for name, metadata in inspected.items()
    }
    assert shapes["JapaneseVowels"] == (640, 29, 12, 9)
    assert shapes["kaggle_mitbih_train_sample.csv"] == (500, 187, 1, 5)
    pair = command("inspect", formats / "ECG200_TRAIN.txt", "--test", formats / "ECG200_TEST.txt", "--json")
    assert json.loads(pair)["fingerprint"] == inspected["ECG200"]["fingerprint"]
    for name, lead in (
        ("HR06000.hea", "I"),
        ("hl7_example_aecg.xml", "I"),
        ("philips_sierra_1_04_demo.xml", "I"),
        ("r01.edf", "Direct_1"),
    ):
        command(
            "prepare",
            formats / name,
            "--beats",
            "--lead",
            lead,
            "--one-record-per-subject",
            "--out",
            tmp_path / "a.npz",
        )
        assert 0.05 < np.ptp(np.load(tmp_path / "a.npz")["x"]) < 3, "millivolts"
        assert "Nothing was dropped" in command(
            "prepare", formats / name, "--one-record-per-subject", "--out", tmp_path / "a.npz"
        )
