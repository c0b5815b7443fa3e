"""Labels that list several codes, and --positive."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ecgs import leads_of, write_wfdb
from nas1d.bench.data.labels.diagnosis_codes import against_the_rest, listing_cell
from nas1d.bench.tasks.choice import make_targets
from nas1d.harness.api import InputError

SPELLINGS = [
    *(sign.join for sign in (",", ", ", ";", "|", " + ", "/")),
    str,
    lambda codes: str(dict.fromkeys(codes, 0.0)),
]
CODES = st.lists(st.sampled_from(["AF", "AFLT", "LBBB", "SR", "1AVB"]), min_size=1, max_size=3, unique=True)


@given(st.lists(CODES, max_size=8), st.sampled_from(SPELLINGS))
def test_any_spelling_of_a_list_is_seen_and_only_whole_codes_match(records, spell):
    records = [["SR", "AF"], ["AFLT"], *records]
    cells = np.array(list(map(spell, records)))
    assert listing_cell(set(cells.tolist()))
    labels, classes = against_the_rest(cells, ["af"])
    assert classes == ("not af", "af")
    assert (labels == "af").tolist() == ["AF" in codes for codes in records]


@pytest.mark.parametrize(
    "classes",
    [["sitting, left", "sitting, right"], ["(18.5, 25]", "(25, 30]"], ["A+", "B+", "A"], ["AF", "no AF"], ["N", "/"]],
)
def test_classes_with_separators_in_their_names_are_no_lists(classes):
    assert listing_cell(classes) is None


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["SR", "VT"], "no label has AF"),
        (["AF", "AF;SR"], "every label"),
        *((["AF", "SR", doubtful], "positive\\?") for doubtful in ("paroxysmal AF", "AF?", "AF(new)", "SR, AF.")),
    ],
)
def test_what_cannot_be_told_is_asked(cells, message):
    with pytest.raises(InputError, match=message):
        against_the_rest(np.array(cells), ["AF"])


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_table_of_rows_lists_codes_and_never_takes_two_for_a_number(tmp_path, command, separator):
    labels = ["164889003", "426783006", "164889003,426783006", "59118001,426783006"] * 10
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).with_columns(label=pl.Series(labels))
    frame.write_csv(file := tmp_path / "rows.csv", separator=separator, decimal_comma=separator == ";")
    counts = {"164889003": 20, "426783006": 30, "59118001": 10}
    assert json.loads(command("inspect", file, "--json"))["classes"] == counts
    refusal = command("inspect", file, "--task", "classification", status=2)
    assert "--positive CODE. The commonest are 426783006 (30)" in refusal
    description = json.loads(command("inspect", file, "--positive", 164889003, "--json"))
    assert list(description["classes"].items()) == [("not 164889003", 20), ("164889003", 20)]


def test_two_plain_labels_keep_their_names_with_the_positive_one_last(tmp_path, command):
    np.savez(file := tmp_path / "rows.npz", x=np.arange(400.0).reshape(40, 10), y=["abnormal", "normal"] * 20)
    assert json.loads(command("inspect", file, "--json"))["positive"] is None
    assert list(json.loads(command("inspect", file, "--positive", "Abnormal", "--json"))["classes"]) == [
        "normal",
        "abnormal",
    ]


@pytest.mark.parametrize("tabled", [False, True])
def test_prepare_detects_a_code_of_a_header_or_a_table(tmp_path, command, tabled):
    cells = ["164934002,426783006", "426783006", "164934002,59118001", "59118001"]
    for number, cell in enumerate(cells):
        write_wfdb(tmp_path / f"ecgs/r{number}", leads_of(number), comments=None if tabled else [f"Dx: {cell}"])
    (tmp_path / "t.csv").write_text("record;dx\n" + "".join(f"r{at};{cell}\n" for at, cell in enumerate(cells)))
    call = ["prepare", tmp_path / "ecgs", "--label", "dx", "--one-record-per-subject", "--out", tmp_path / "rows.npz"]
    call += ["--labels", tmp_path / "t.csv"] * tabled
    command(*call, "--positive", "164934002")
    assert np.load(tmp_path / "rows.npz")["y"].tolist() == ["164934002", "not 164934002"] * 2


def test_each_code_must_occur_and_may_hold_a_slash():
    cells = np.array(["{'LAO/LAE': 1}", "SR, LAO/LAE", "SR", "PAC"])
    labels, classes = against_the_rest(cells, ["LAO/LAE"])
    assert labels.tolist() == against_the_rest(labels, ["LAO/LAE"])[0].tolist() == [classes[1]] * 2 + [classes[0]] * 2
    with pytest.raises(InputError, match="no label has SARHH"):
        against_the_rest(cells, ["PAC", "SARHH"])


@pytest.mark.parametrize(("check_digits", "classes"), [(7, 25), (1, 0)])
def test_many_snomed_codes_are_classes_and_round_sums_are_not(check_digits, classes):
    labels = (164_889 + np.arange(25)) * 1_000 + np.arange(25) % check_digits
    assert len(make_targets(labels.repeat(2), 50, None)[0]) == classes
