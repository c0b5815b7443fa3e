"""Reading and splitting rows that have several labels."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from multilabel import NAMES, as_cells, tones

from nas1d.bench.data.dataset import PARTS, make_dataset
from nas1d.bench.data.labels.label_lists import split_cells
from nas1d.bench.data.splitting.splits import make_split, shared_keys
from nas1d.bench.tasks.choice import make_targets
from nas1d.strategies.core.errors import InputError

CODES = ["1AVB", "AF", "AFLT", "LBBB", "SR"]
SPELLINGS = [
    *(sign.join for sign in (",", ", ", ";", "|", " + ", "/")),
    str,
    lambda codes: str(dict.fromkeys(codes, 0.0)),
]


@given(st.lists(st.lists(st.sampled_from(CODES), max_size=3, unique=True), max_size=8), st.sampled_from(SPELLINGS))
def test_any_spelling_of_lists_gives_the_same_targets_which_tables_store_exactly(records, spell):
    records = [["SR", "AF"], ["SR"], [], *records]
    classes, targets, task = make_targets(np.array(list(map(spell, records))), len(records), None)
    assert task.name == "multilabel"
    assert [set(np.array(classes)[row > 0]) for row in targets] == list(map(set, records))
    assert (task.parse(pl.Series(task.decode(targets, classes)), classes) == targets).all()


@pytest.mark.parametrize(
    ("cells", "lists"),
    [
        (["infarct, old;SR", "LAO/LAE"], [["infarct, old", "SR"], ["LAO/LAE"]]),
        (["LAO/LAE,SR", "SR"], [["LAO/LAE", "SR"], ["SR"]]),
        (["LAO/LAE", "SR"], [["LAO/LAE"], ["SR"]]),
        (["AF;SR", "AF, SR"], [["AF", "SR"], ["AF", "SR"]]),
        (["old MI;MI", "old"], [["old MI", "MI"], ["old"]]),
        (["164889003 59118001", "59118001.0"], [["164889003", "59118001"], ["59118001"]]),
    ],
)
def test_a_sign_inside_a_name_does_not_separate(cells, lists):
    assert split_cells(cells) == lists


def test_a_label_that_the_model_knows_stays_whole():
    assert split_cells(["infarct, old", "SR"], known=["Infarct, old"]) == [["infarct, old"], ["SR"]]


@pytest.mark.parametrize(
    "cells", [["infarct, old", "infarct, acute", "normal"], ["LAO/LAE", "NORM"], ["a b", "a", "b"]]
)
def test_what_may_be_a_name_or_a_list_is_asked_and_either_answer_is_taken(cells):
    y = np.array(cells * 4)
    with pytest.raises(InputError, match="--task classification or --task multilabel"):
        make_targets(y, len(y), None)
    assert make_targets(y, len(y), "classification").classes == tuple(sorted(cells))
    assert make_targets(y, len(y), "multilabel").targets.ndim == 2


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        ([[0, 1], [2, 1]], (), "y is 2 in row 1, column 0"),
        ([[0, 1], [np.nan, 1]], (), "y is nan"),
        ([[1, 1], [1, 1]], (), "same labels"),
        (["", ""], (), "same labels"),
        (["AF;SR", "n/a"], (), "missing in row 1"),
        ([[0, 1], [1, 1]], ("AF",), "each of the 2 columns"),
        ([[0, 1], [1, 1]], ("AF", ""), "each of the 2 columns"),
        ([[0, 1], [1, 1]], ("AF", "af"), "twice"),
        ([[0, 1], [1, 1]], ("AF", "a;b"), "rename it"),
    ],
)
def test_bad_labels_are_refused(y, classes, message):
    with pytest.raises(InputError, match=message):
        make_targets(np.array(y), 2, "multilabel", classes=classes)


def test_one_hot_rows_are_classes_unless_the_task_says_otherwise():
    y = np.eye(3)[[0, 2] * 4]
    classes, _, task = make_targets(y, 8, None, classes=("c", "b", "a"))
    assert (classes, task.name) == (("c", "a"), "classification")
    assert make_targets(y, 8, "multilabel").targets.shape == (8, 3)


def test_positive_takes_a_whole_column():
    y = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0]])
    classes, targets, _ = make_targets(y, 4, None, ["mi"], classes=("MI", "MI/STTC", "old MI"))
    assert (classes, targets.tolist()) == (("not mi", "mi"), [1, 0, 0, 0])


@pytest.mark.parametrize("form", ["columns", "cells", "table"])
def test_each_form_of_file_gives_the_same_counts_and_takes_positive(form, tmp_path, command):
    arrays = tones(60)
    counts, cells = dict(zip(NAMES, arrays["y"].sum(axis=0).tolist(), strict=True)), as_cells(arrays["y"])
    assert "" in cells
    if form == "table":
        pl.DataFrame(arrays["x"]).with_columns(diagnosis=cells).write_csv(file := tmp_path / "rows.csv")
    else:
        np.savez(file := tmp_path / "rows.npz", **arrays if form == "columns" else {"x": arrays["x"], "y": cells})
    described = json.loads(command("inspect", file, "--json"))
    assert (described["task"], described["classes"]) == ("multilabel", counts)
    assert "no label" in command("inspect", file)
    for flags in ([], ["--task", "multilabel"]):
        described = json.loads(command("inspect", file, "--json", "--positive", "LAO/LAE", *flags))
        assert described["classes"] == {"not LAO/LAE": 60 - counts["LAO/LAE"], "LAO/LAE": counts["LAO/LAE"]}


def test_an_empty_cell_among_decimal_commas_is_still_a_missing_label(tmp_path, command):
    values = pl.Series([None if row == 5 else 20.11 + row % 7 for row in range(30)])
    frame = pl.DataFrame(tones(30)["x"]).with_columns(label=values.round(2))
    frame.write_csv(file := tmp_path / "rows.csv", separator=";", decimal_comma=True)
    assert "the label is missing" in command("inspect", file, status=2)


@pytest.mark.parametrize("seed", range(4))
def test_a_split_keeps_subjects_whole_and_gives_each_part_its_share_of_every_label(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((3000, 40)) < np.geomspace(0.5, 0.004, 40)
    dataset = make_dataset("many", rng.normal(size=(3000, 4)), y, groups=rng.integers(2000, size=3000))
    split = make_split(dataset, "subject", seed)
    assert not len(shared_keys(dataset.groups, split.parts))
    for part, share in zip(PARTS, (0.7, 0.2, 0.1), strict=True):
        counts, wanted = y[split.rows(part)].sum(axis=0), share * y.sum(axis=0)
        assert counts.all()
        # Chance alone would be off by the root of the count.
        assert np.abs(counts - wanted).mean() < 0.4 * np.sqrt(wanted).mean()
    assert all(y[split.folds == fold].any(axis=0).mean() > 0.95 for fold in range(5))


def test_three_subjects_fill_three_parts_whatever_their_labels():
    y = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0], [1, 0, 0], [1, 1, 0]])
    dataset = make_dataset("few", tones(6)["x"], y, groups=np.arange(6) // 2)
    assert set(make_split(dataset, "subject", 0).parts) == set(PARTS)
