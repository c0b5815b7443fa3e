import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from nas1d.bench.data.dataset import PARTS, make_dataset
from nas1d.bench.data.loading import load_dataset, load_datasets
from nas1d.bench.data.scaling import Scaling
from nas1d.bench.data.search_rows import SearchRows
from nas1d.bench.data.splitting.splits import absent_classes, make_split, split_unit
from nas1d.bench.metrics import tally
from nas1d.strategies import ALL_ROWS
from nas1d.strategies.core.errors import InputError
from nas1d.tui.console.introduction import describe_data
from support import waves

CLEAN = waves(60)
X, Y, GROUPS = CLEAN.values()


def load(tmp_path, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return load_dataset(str(tmp_path / "data.npz"))


def spoiled(array, value):
    array = array.copy()
    array[7] = value
    return array


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "Y": Y, "Groups": GROUPS},
        {"x": X[..., None], "y": Y[:, None], "groups": GROUPS[:, None]},
        {"x": np.asfortranarray(X), "y": Y.astype("S"), "groups": GROUPS.astype(float)},
        {"x": X.astype(">f8"), "y": np.strings.add(Y, " "), "groups": GROUPS.astype(str)},
        {"x": X, "y": Y, "patient_id": GROUPS, "notes": np.array([{}])},
    ],
)
def test_other_ways_of_saving_read_as_the_clean_file(tmp_path, arrays):
    assert load(tmp_path, **arrays).fingerprint == load(tmp_path, **CLEAN).fingerprint


@pytest.mark.parametrize(
    "name", ["subj", "pid", "SubjectID", "participant", "ids", "Patient No", "group", "pt_id", "subject_name"]
)
def test_subjects_are_found_under_their_usual_names(tmp_path, name):
    assert load(tmp_path, x=X, y=Y, **{name: GROUPS}).fingerprint == load(tmp_path, **CLEAN).fingerprint


def test_a_subject_outranks_a_group_which_may_be_a_studys_arm(tmp_path):
    assert load(tmp_path, x=X, y=Y, group=Y, subject=GROUPS).fingerprint == load(tmp_path, **CLEAN).fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arrays", "note"),
    [
        ({"x": X, "y": Y, "child": GROUPS}, "Not used: 'child'"),
        ({"x": X, "y": Y}, "Nothing names the subjects"),
        (CLEAN | {"x": X[:, None]}, "more channels than samples"),
        (
            {"x": spoiled(X, X[-1]), "y": Y, "splits": np.where(GROUPS < 18, "train", "test")},
            "Left out of training: 1 row",
        ),
        (CLEAN | {"x": np.where((np.arange(60) % 2 == 0)[:, None] & (GROUPS < 22)[:, None], 0, X)}, "far from 70/20"),
    ],
)
def test_doubtful_data_is_pointed_out_before_training(tmp_path, arrays, note):
    def introduction(dataset):
        unit = split_unit(dataset, None)
        return "".join(describe_data(dataset, make_split(dataset, unit, 0), unit))

    assert note in introduction(load(tmp_path, **arrays))
    assert note not in introduction(load(tmp_path, **CLEAN))


def test_numbered_labels_read_alike_as_integers_floats_or_one_hot(tmp_path):
    y = np.arange(60) % 12
    datasets = [load(tmp_path, x=X, y=form) for form in (y, y.astype(np.float16), np.eye(12)[y])]
    assert len({dataset.fingerprint for dataset in datasets}) == 1
    assert datasets[0].classes == tuple(map(str, range(12)))


@pytest.mark.parametrize(
    ("y", "task", "classes"),
    [
        (np.arange(60) % 5 * 10.0, None, 5),
        (np.arange(60) % 30 + 1, None, 30),
        (np.arange(60) % 30 + 18, None, 0),
        (np.arange(60) % 3 / 2, None, 0),
        (np.arange(60) % 3 / 2, "classification", 3),
        (np.arange(60) % 3, "regression", 0),
    ],
)
def test_a_few_whole_numbers_are_classes_and_other_numbers_are_quantities(y, task, classes):
    assert len(make_dataset("d", X, y, task=task).classes) == classes


def test_spellings_of_a_subject_or_label_are_one_but_single_letters_keep_their_case():
    dataset = make_dataset(
        "d", X, np.array(["f", "F", "paced", "Paced", "Paced"] * 12), np.array(["07", "7", "p1", "P1"] * 15)
    )
    assert dataset.classes == ("F", "Paced", "f")
    assert dataset.describe()["groups"] == 2


@pytest.mark.parametrize("y", [np.arange(60.0) ** 2, spoiled(np.full(60, 0.5), 0), spoiled(np.zeros(60), 0.5)])
def test_a_regression_is_split_with_its_range_in_training(y):
    dataset = make_dataset("d", X, y)
    assert set(dataset.strata[make_split(dataset, "row", 0).rows("train")]) == set(dataset.strata) != {0}


@pytest.mark.parametrize("name", CLEAN)
def test_the_fingerprint_follows_every_array(tmp_path, name):
    changed = CLEAN | {name: spoiled(CLEAN[name], CLEAN[name][-1])}
    assert load(tmp_path, **changed).fingerprint != load(tmp_path, **CLEAN).fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": spoiled(X, np.nan)}, "no value at all.*row 7"),
        ({"x": spoiled(X, 1e300)}, "row 7"),
        ({"x": X[:, 0]}, "rows x length"),
        ({"x": X[:0], "y": Y[:0]}, "rows x length"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"x": X.astype(complex)}, "real numbers"),
        ({"X": X}, "keep one"),
        ({"X_test": X}, "join the parts"),
        ({"y": spoiled(Y.astype("S"), b"\xe9")}, "not UTF-8"),
        ({"groups": spoiled(GROUPS.astype(str), "None")}, "groups is missing in row 7"),
        ({"y": Y[1:]}, "each of the 60 rows"),
        ({"y": np.array(3)}, "each of the 60 rows"),
        ({"y": Y.astype(object)}, "Python objects"),
        ({"y": spoiled(Y, "")}, "y is missing in row 7"),
        ({"y": spoiled(np.arange(60.0) % 2, np.nan)}, "y is missing in row 7"),
        ({"y": np.zeros(60)}, "one class"),
        ({"y": np.arange(60)}, "60 different labels"),
        ({"y": np.full((60, 2), 2)}, "not one-hot"),
        ({"groups": spoiled(GROUPS.astype(str), "nan")}, "groups is missing in row 7"),
        ({"split": np.array(["train", "dev"] * 30)}, "'dev' in row 1"),
        ({"split": np.array(["train"] * 60)}, "both train and test"),
    ],
)
def test_bad_arrays_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=f"data.npz: .*{message}"):
        load(tmp_path, **CLEAN | change)


def test_missing_arrays_and_files_are_named(tmp_path):
    with pytest.raises(InputError, match="it holds 'signals'"):
        load(tmp_path, signals=X)
    for source, message in ((tmp_path / "gone.npz", "no such file"), (tmp_path, "no pair of files")):
        with pytest.raises(InputError, match=message):
            load_dataset(str(source))
    with pytest.raises(InputError, match="same name"):
        load_datasets(["synthetic-ecg"] * 2)


@given(st.floats(0, 0.999), st.integers(0, 255), st.booleans(), st.sampled_from([np.savez, np.savez_compressed]))
def test_a_damaged_file_is_refused_or_reads_as_the_whole_one(tmp_path, place, byte, cut, save):
    small = {"x": X[:6, :2], "y": Y[:6]}
    path = tmp_path / "damaged.npz"
    save(path, **small)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] = byte
    path.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        assert load_dataset(str(path)).fingerprint == make_dataset("", **small).fingerprint
    except InputError as error:
        assert "damaged.npz" in str(error)


def test_an_oversized_array_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(InputError, match="the limit is"):
        load_dataset(str(tmp_path / "huge.npz"))


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(3, 60), st.integers(2, 5))
def test_no_subject_is_in_two_parts_or_two_folds(seed, subjects, classes):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(subjects), rng.integers(10, 40, subjects))
    dataset = make_dataset("d", rng.normal(size=(len(groups), 3)), np.arange(len(groups)) % classes, groups)
    split = make_split(dataset, split_unit(dataset, None), seed)
    assert set(split.parts) == set(PARTS)
    assert len(set(zip(groups, split.parts, split.folds, strict=True))) == subjects
    assert ((split.folds == -1) == (split.parts == "test")).all()


@pytest.mark.parametrize(("unit", "tolerance"), [("row", 0.005), ("subject", 0.03)])
def test_each_class_is_split_70_20_10(unit, tolerance):
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=4000)
    dataset = make_dataset("d", rng.normal(size=(4000, 3)), np.minimum(groups % 10, 2), groups)
    split = make_split(dataset, unit, 0)
    for label in range(3):
        shares = [np.mean(split.parts[dataset.y == label] == part) for part in PARTS]
        assert shares == pytest.approx([0.7, 0.2, 0.1], abs=tolerance)
    assert (split.parts == make_split(dataset, unit, 0).parts).all()
    assert (split.parts != make_split(dataset, unit, 1).parts).any()


def test_identical_rows_and_the_rows_of_a_record_stay_together():
    twice = make_dataset("d", np.tile(X, (2, 1)), np.tile(Y, 2))
    first, second = make_split(twice, "row", 0).parts.reshape(2, -1)
    assert (first == second).all()
    recorded = make_dataset("d", X, Y, records=GROUPS)
    assert len(set(zip(GROUPS, make_split(recorded, split_unit(recorded, None), 0).parts, strict=True))) == 24


def test_a_rare_class_goes_to_training_and_is_reported():
    dataset = make_dataset("d", X, spoiled(Y, "rare"))
    assert absent_classes(dataset, make_split(dataset, "row", 0)) == {"validation": ["rare"], "test": ["rare"]}


def test_splits_that_cannot_be_made_are_explained():
    with pytest.raises(InputError, match="2 separate subjects are too few"):
        make_split(make_dataset("d", X, Y, GROUPS % 2), "subject", 0)
    with pytest.raises(InputError, match="name its column with --group"):
        split_unit(make_dataset("d", X, Y), "subject")


def test_a_given_split_is_honoured_unless_it_shares_a_subject():
    given_parts = np.where(GROUPS < 18, "TRAIN", "Test")
    split = make_split(make_dataset("d", X, Y, GROUPS, split=given_parts), "subject", 0)
    assert ((split.parts == "test") == (GROUPS >= 18)).all()
    assert len(split.rows("validation")) > 0
    with pytest.raises(InputError, match="more than one part"):
        make_split(make_dataset("d", X, Y, GROUPS, split=spoiled(given_parts, "test")), "subject", 0)


def test_a_search_holds_no_test_row_and_scales_by_training_rows():
    dataset = make_dataset("d", np.stack([X, np.full_like(X, 3)], axis=-1), Y, GROUPS)
    split = make_split(dataset, "subject", 0)
    rows = SearchRows.of(dataset, split)
    train, validation = rows.fold(None)
    assert (rows.x[train] == dataset.x[split.rows("train")]).all()
    assert len(rows.x) == len(train) + len(validation) == len(rows.fold(ALL_ROWS)[0]) == 60 - len(split.rows("test"))
    scaling = Scaling.fit(rows.x, train)
    scaled = rows.x[train] * scaling.scale + scaling.offset
    assert scaled.mean(axis=(0, 1)) == pytest.approx([0, 0], abs=1e-5)
    assert scaled.std(axis=(0, 1)) == pytest.approx([1, 0], abs=1e-5)


def test_the_synthetic_cohort_is_neither_trivial_nor_hopeless():
    cohort = load_dataset("synthetic-ecg")
    assert (cohort.synthetic, cohort.x.shape[1:], len(cohort.classes)) == (True, (300, 1), 3)
    train = make_split(cohort, "subject", 0).parts == "train"
    model = LogisticRegression(max_iter=1000).fit(cohort.x[train, :, 0], cohort.y[train])
    assert 0.7 < model.score(cohort.x[~train, :, 0], cohort.y[~train]) < 0.97


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_metrics_agree_with_scikit_learn(pairs):
    labels, predictions = np.array(pairs).T
    expected = {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predictions),
        "macro_f1": metrics.f1_score(labels, predictions, average="macro"),
    }
    expected |= {"rmse": metrics.root_mean_squared_error(labels, predictions)}
    expected |= {"mae": metrics.mean_absolute_error(labels, predictions)}
    assert {name: tally(name, labels, predictions).value for name in expected} == pytest.approx(expected)
