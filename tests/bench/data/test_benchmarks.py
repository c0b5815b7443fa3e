"""Tests the named sets of whole records, PTB-XL's tasks and CinC 2017, and the cache of their signals."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from mirror import list_checksums
from ptbxl import twelve_leads, write_ptbxl

from ecgs import heart, write_wfdb
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.loading import load_dataset
from nas1d.bench.data.reading import ReadOptions
from support import SHARED_DATA

STATEMENTS = [
    ["NORM", "SR"],
    ["IMI", "ILMI", "LAO/LAE", "AFIB"],
    ["LAO/LAE", "PRC(S)"],
    ["SR", "PRC(S)"],
    ["NDT", "LVH", "SR"],
    ["NDT", "AFIB"],
]
FOLDS = [1, 8, 9, 3, 10, 2]
PARTS = {"1": "train", "2": "train", "3": "validation", "4": "train", "5": "test", "6": "train"}
LABELS = {
    "super": {"1": "NORM", "2": "HYP;MI", "3": "HYP", "5": "HYP;STTC", "6": "STTC"},
    "sub": {"1": "NORM", "2": "IMI;LAO/LAE", "3": "LAO/LAE", "5": "LVH;STTC", "6": "STTC"},
    "diag": {"1": "NORM", "2": "ILMI;IMI;LAO/LAE", "3": "LAO/LAE", "5": "LVH;NDT", "6": "NDT"},
    "form": {"3": "PRC(S)", "4": "PRC(S)", "5": "NDT", "6": "NDT"},
    "rhythm": {"1": "SR", "2": "AFIB", "4": "SR", "5": "SR", "6": "AFIB"},
    "all": {str(number): ";".join(sorted(codes)) for number, codes in enumerate(STATEMENTS, 1)},
}
CINC = {f"A{number:05d}": label for number, label in enumerate("NAO~NNAO~A", 1)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_ptbxl(tmp_path_factory.mktemp("ptbxl"), STATEMENTS, FOLDS, rates=(100, 500), seconds=3)


@pytest.fixture
def ptbxl(original, tmp_path):
    return shutil.copytree(original, tmp_path / "ptbxl")


@pytest.fixture
def reads(monkeypatch):
    """Return the list of the records that this process reads."""
    paths, read = [], RecordEntry.read
    monkeypatch.setattr(RecordEntry, "read", lambda entry: paths.append(entry.path.stem) or read(entry))
    return paths


def load(name, folder=None, **options):
    return load_dataset(name, ReadOptions(local_copy=folder, **options))


def by_record(dataset, values):
    return dict(zip(dataset.records.tolist(), values.tolist(), strict=True))


def write_cinc(folder, header=""):
    for number, name in enumerate(CINC):
        write_wfdb(folder / name, {"ECG": heart(number, 300, 2 + number)}, 300)
    (folder / "REFERENCE.csv").write_text(header + "".join(f"{name},{label}\n" for name, label in CINC.items()))
    return folder


@pytest.mark.parametrize("task", LABELS)
def test_each_task_has_its_own_statements_whatever_their_likelihood_and_the_published_folds(original, task):
    dataset = load(f"ptbxl:{task}", original)
    assert (dataset.task.name, dataset.rate) == ("multilabel", 100)
    assert by_record(dataset, dataset.labels) == LABELS[task]
    assert by_record(dataset, dataset.given_split) == {record: PARTS[record] for record in LABELS[task]}
    assert by_record(dataset, dataset.groups) == {record: str(500 + int(record)) for record in LABELS[task]}
    for row, number in enumerate(map(int, dataset.records)):
        written = twelve_leads(number, STATEMENTS[number - 1], seconds=3)
        np.testing.assert_allclose(dataset.inputs.row(row), np.column_stack(list(written.values())), atol=1e-3)


@pytest.mark.parametrize("flags", [(), ("--leads", "II,V5")])
def test_a_benchmark_keeps_flat_leads_duplicates_and_impossible_heights(ptbxl, command, tmp_path, flags):
    for number in (1, 2):
        write_wfdb(ptbxl / f"records100/00000/0000{number}_lr", twelve_leads(0) | {"V5": np.zeros(1000)}, 100)
    text = command("prepare", "ptbxl:all", "--from", ptbxl, "--by", "height", "--out", tmp_path / "a.npz", *flags)
    assert "Nothing was dropped" in text
    assert "6 rows of 300 to 1,000 samples" in text


def test_the_usual_flags_work_on_a_benchmark(original, command, tmp_path):
    def prepared(*flags):
        command("prepare", "ptbxl:super", "--from", original, "--out", tmp_path / "a.npz", *flags)
        return dict(np.load(tmp_path / "a.npz"))

    assert prepared()["classes"].tolist() == ["HYP", "MI", "NORM", "STTC"]
    assert load_dataset(str(tmp_path / "a.npz")).fingerprint == load("ptbxl:super", original).fingerprint
    assert prepared("--positive", "HYP")["y"].tolist() == ["not HYP", "HYP", "HYP", "HYP", "not HYP"]
    assert prepared("--keep", "sex=1")["records"].tolist() == ["1", "3", "5"]
    assert prepared("--test-where", "strat_fold=1,2")["split"].tolist() == ["test", *["train"] * 3, "test"]
    # A higher rate comes from the records that have it.
    written = twelve_leads(1, rate=500, seconds=3)["V1"]
    np.testing.assert_allclose(prepared("--rate", 500, "--lead", "V1")["x"][0, :, 0], written, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "damage", "message"),
    [
        (["ptbxl:super"], lambda folder: (folder / "scp_statements.csv").unlink(), "has no scp_statements.csv"),
        (["ptbxl:super"], lambda folder: list(map(shutil.rmtree, folder.glob("records*"))), "put records100 beside"),
        (
            ["ptbxl:form"],
            lambda folder: (folder / "scp_statements.csv").write_text(",form,diagnostic_class\nNDT,yes?,STTC\n"),
            "must be 1 or empty",
        ),
        (["ptbxl:super", "--label", "sex"], None, "has its own labels"),
        (["ptbxl:super", "--test-where", "ward=1"], None, "there is no column 'ward'"),
        (["ptbxl:best"], None, "ptbxl:super, ptbxl:sub"),
        (["cinc2017"], None, "has no REFERENCE.csv"),
        (["cinc2017"], lambda folder: (folder / "REFERENCE.csv").write_text("A00001,N\nA00002,X\n"), "row 2"),
        (["cinc2017"], lambda folder: (folder / "REFERENCE.csv").write_text("A00001,N\nA00002,A\n"), "has none of"),
    ],
)
def test_a_copy_or_a_flag_that_does_not_fit_is_explained(ptbxl, command, arguments, damage, message):
    if damage:
        damage(ptbxl)
    assert message in command("inspect", *arguments, "--from", ptbxl, status=2)


@pytest.mark.slow
def test_the_tasks_share_one_cache_and_it_needs_no_ecg_library(original, reads):
    first = load("ptbxl:form", original)
    assert len(reads) == len(STATEMENTS)
    assert load("ptbxl:form", original).fingerprint == first.fingerprint
    load("ptbxl:all", original)
    assert len(reads) == len(STATEMENTS)
    script = (
        "import sys; from pathlib import Path; from nas1d.bench.data.loading import ReadOptions, load_dataset\n"
        "load_dataset('ptbxl:super', ReadOptions(local_copy=Path(sys.argv[1])))\n"
        "sys.exit('wfdb' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, original], check=True)


def test_cached_records_have_the_features_of_their_table(original):
    load("ptbxl:all", original)
    dataset = load("ptbxl:all", original, features=("sex", "age"))
    assert dataset.inputs.features.tolist() == [[number % 2, number] for number in map(int, dataset.records)]


def test_the_cache_follows_a_changed_record_that_keeps_its_size_and_time(ptbxl):
    load("ptbxl:all", ptbxl)
    files = [ptbxl / f"records100/00000/00001_lr{suffix}" for suffix in (".hea", ".dat")]
    before = [file.stat() for file in files]
    signal = load("ptbxl:all", ptbxl).inputs.row(0)
    files[0].write_text(files[0].read_text().replace(" 1000", " 2000"))
    os.utime(files[0], ns=(before[0].st_atime_ns, before[0].st_mtime_ns))
    assert files[0].stat().st_size == before[0].st_size
    np.testing.assert_allclose(load("ptbxl:all", ptbxl).inputs.row(0), signal / 2, atol=1e-6)
    files[1].write_bytes(b"")
    for _ in range(2):
        assert load("ptbxl:all", ptbxl).preparation.excluded == {"unreadable": 1}


def test_a_cache_that_is_cut_off_anywhere_is_written_anew(original, tmp_path, reads):
    fingerprint = load("ptbxl:all", original).fingerprint
    (path,) = (tmp_path / "cache").rglob("*.bin")
    whole = path.read_bytes()
    for size in (0, 20, 32, 36, 60, 128, len(whole) - 48, len(whole) - 1):
        path.write_bytes(whole[:size])
        path.with_name(f"{path.name}.1.draft").write_bytes(whole[:size])
        assert load("ptbxl:all", original).fingerprint == fingerprint
        assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], whole)


def test_a_cache_that_cannot_be_written_is_done_without(original, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way, which stops root too")
    dataset = load("ptbxl:all", original)
    assert len(dataset.y) == len(STATEMENTS)
    assert any("will be read again" in note for note in dataset.notes)


def test_ptbxl_is_downloaded_once_and_only_at_100_hz(site, original):
    list_checksums(shutil.copytree(original, site.root / "ptb-xl/1.0.3"))
    assert load("ptbxl:super").fingerprint == load("ptbxl:super", original).fingerprint
    assert not [path for path in site.server.asked if "records500" in path]
    site.server.asked.clear()
    assert len(load("ptbxl:all").y) == len(STATEMENTS)
    assert site.server.asked == []


@pytest.mark.parametrize("header", ["", "data_source,class\n", "name,rhythm\n"])
def test_cinc_has_whole_records_at_their_lengths_and_tests_on_every_fifth(tmp_path, header):
    folder = write_cinc(tmp_path / "cinc/training2017", header)
    dataset = load("cinc2017", folder.parent if header else folder)
    assert by_record(dataset, dataset.labels) == CINC
    assert dataset.records[dataset.given_split == "test"].tolist() == ["A00005", "A00010"]
    assert dataset.inputs.lengths.tolist() == [300 * seconds for seconds in range(2, 12)]
    np.testing.assert_allclose(dataset.inputs.row(3)[:, 0], heart(3, 300, 5), atol=1e-3)


def test_cinc_is_downloaded_with_its_final_labels_and_a_bad_download_is_not_kept(site, command, tmp_path):
    (published := site.root / "challenge-2017/1.0.0").mkdir(parents=True)
    folder = write_cinc(tmp_path / "training2017")
    with zipfile.ZipFile(published / "training2017.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"training2017/{path.name}")
    (published / "REFERENCE-v3.csv").write_text((folder / "REFERENCE.csv").read_text().replace("1,N", "1,O"))
    site.server.spoil = lambda content: content[:9] + content[9:-999].swapcase() + content[-999:]
    site.server.victim = ".zip"
    assert "it is damaged" in command("inspect", "cinc2017", status=2)
    shutil.rmtree(tmp_path / "cache")
    site.server.victim, site.server.spoil = ".csv", lambda content: b"<html>Log in".ljust(len(content))
    assert "not a table of labels" in command("inspect", "cinc2017", status=2)
    site.server.victim = ()
    dataset = load("cinc2017")
    assert by_record(dataset, dataset.labels) == CINC | {"A00001": "O"}
    site.server.asked.clear()
    assert json.loads(command("inspect", "cinc2017", "--json"))["fingerprint"] == dataset.fingerprint
    assert site.server.asked == []


@pytest.mark.slow
@pytest.mark.skipif(not SHARED_DATA.exists(), reason="the real data is not beside this clone")
def test_a_partial_copy_of_the_real_ptbxl_is_read():
    dataset = load("ptbxl:all", SHARED_DATA / "ptbxl")
    assert (len(dataset.y), dataset.inputs.longest, dataset.inputs.channels) == (511, 1000, 12)
    assert dataset.y[:, dataset.classes.index("NORM")].all()
