"""Side features: how they are read, named, matched, scaled and fingerprinted."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.features import matched_features, unusual_features, usual_ranges
from nas1d.bench.data.loading import load_dataset
from nas1d.bench.data.readers.tabular.feature_columns import features_of_any, features_of_columns
from nas1d.bench.data.reading import ReadOptions
from nas1d.bench.data.scaling import FEATURE_LIMIT, Scaling
from nas1d.strategies.core.errors import InputError
from support import waves

X, Y, GROUPS = waves(48, 12).values()
AGE = np.where(np.arange(48) % 7 == 3, np.nan, 20.5 + np.arange(48))
SEX = np.array(["M", "F", "F", ""])[np.arange(48) % 4]
FEATURES = np.column_stack([AGE, np.array([1, 0, 0, np.nan])[np.arange(48) % 4]]).astype(np.float32)
NAMES = ("age", "sex (F=0, M=1)")


def frame():
    return pd.DataFrame(X.astype(np.float32)).add_prefix("s").assign(sex=SEX, label=Y, age=AGE, patient=GROUPS)


def load(path, *features, **options):
    return load_dataset(str(path), ReadOptions(features=features, **options))


def test_every_form_of_the_features_gives_one_data_set(tmp_path):
    frame().to_csv(tmp_path / "a.csv", index=False)
    frame().to_csv(tmp_path / "b.csv", sep=";", decimal=",", na_rep="N/A")
    frame().to_parquet(tmp_path / "c.parquet")
    np.savez(tmp_path / "d.npz", x=X, y=Y, groups=GROUPS, sex=SEX, Age=AGE.astype(str), age_of_dog=AGE)
    np.savez(tmp_path / "e.npz", x=X, y=Y, groups=GROUPS, features=FEATURES[:, ::-1], feature_names=NAMES[::-1])
    for path in tmp_path.iterdir():
        dataset = load(path, "age", "SEX")
        assert tuple(map(str.lower, dataset.feature_names)) == tuple(map(str.lower, NAMES)), path.name
        np.testing.assert_array_equal(dataset.inputs.features, FEATURES)
        np.testing.assert_array_equal(dataset.x[:, :, 0], X.astype(np.float32))
        assert not any("'sex'" in note for note in dataset.notes)


def test_the_fingerprint_changes_with_features_only(tmp_path):
    def fingerprint(features, names=NAMES):
        return make_dataset("a", X, Y, features=features, feature_names=names).fingerprint

    other_nan = np.where(np.isnan(FEATURES), -np.float32("nan"), np.where(FEATURES == 0, -0.0, FEATURES))
    assert fingerprint(FEATURES) == fingerprint(other_nan)
    changed = (fingerprint(None), fingerprint(FEATURES, ("a", "b")), fingerprint(np.nan_to_num(FEATURES)))
    assert len({fingerprint(FEATURES), *changed}) == 4
    np.savez(tmp_path / "a.npz", x=X, y=Y, features=FEATURES)
    assert load(tmp_path / "a.npz").feature_names == ("feature_1", "feature_2")
    assert load(tmp_path / "a.npz", ignore=("features",)).fingerprint == fingerprint(None)


def test_a_feature_is_never_a_sample_or_a_key_and_can_name_subgroups(tmp_path):
    frame().drop(columns="patient").assign(rr0=1.0, rr1=2.0, group=SEX).to_csv(tmp_path / "a.csv", index=False)
    dataset = load(tmp_path / "a.csv", "rr*", "group", by=("group",))
    assert dataset.feature_names == ("rr0", "rr1", "group (F=0, M=1)")
    assert (dataset.shape.length, dataset.shape.channels, dataset.groups) == (12, 1, None)


def test_a_pair_of_files_shares_the_first_ones_coding(tmp_path):
    table = frame().drop(columns="patient")
    table[SEX != "M"].assign(sex=np.resize(["F", "M"], 36)).to_csv(tmp_path / "a_TRAIN.csv", index=False)
    table[SEX == "M"].assign(sex="m").to_csv(tmp_path / "a_TEST.csv", index=False)
    assert load(tmp_path, "sex").inputs.features[:, 0].tolist() == [0, 1] * 18 + [1] * 12


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, ["--features", "weight"], "it lacks the feature 'weight'; it has 'sex', 'label', 'age'"),
        ({}, ["--features", "age", "--label", "age"], "both the label and a feature"),
        ({}, ["--features", "*"], "leaves no column for the signals"),
        ({"sex": np.resize(["F", "M", "unknown"], 48)}, ["--features", "sex"], "holds 'F', 'M', 'unknown'"),
        ({"age": ["61", ">89"] * 24}, ["--features", "age"], "row 3, column 'age': '>89' is not a finite number"),
        ({"age": ["61", "1e99"] * 24}, ["--features", "age"], "row 3, column 'age'"),
        ({"sex": ["F", "#REF!"] * 24}, ["--features", "sex"], "row 3, column 'sex': '#REF!'"),
    ],
)
def test_a_bad_column_is_named(change, flags, message, tmp_path, command):
    frame().assign(**change).to_csv(tmp_path / "a.csv", index=False)
    assert message in command("inspect", tmp_path / "a.csv", *flags, status=2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": FEATURES.T}, "for the 48 rows of x"),
        ({"features": FEATURES.astype(str)}, "real numbers"),
        ({"features": FEATURES, "feature_names": ["age"]}, "name each of the 2 features"),
        ({"features": FEATURES, "feature_names": ["age", "Age"]}, "two features are named 'age'"),
        ({"features": AGE * 1e300, "feature_names": ["age"]}, "'age' is infinite or too large in row 0"),
    ],
)
def test_a_bad_array_is_named(arrays, message, tmp_path, command):
    np.savez(tmp_path / "a.npz", x=X, y=Y, **arrays)
    assert message in command("inspect", tmp_path / "a.npz", status=2)


def test_inspect_shows_the_features_and_refuses_them_where_there_are_none(tmp_path, command):
    frame().assign(site=1).to_csv(tmp_path / "a.csv", index=False)
    text = command("inspect", tmp_path / "a.csv", "--features", "age,sex,site")
    assert "Features: age, sex (F=0, M=1), site." in text
    assert "7 in age, 12 in sex." in text
    assert "no effect: site." in text
    assert json.loads(command("inspect", tmp_path / "a.csv", "--features", "age", "--json"))["feature_names"] == ["age"]
    assert "it lacks the feature 'age'" in command("inspect", "synthetic-ecg", "--features", "age", status=2)


@given(st.lists(st.sampled_from(["F", " f", "M", "m ", "", "NA", None]), min_size=1, max_size=6))
def test_any_few_rows_get_the_models_coding(cells):
    features, names = features_of_columns({"other": np.zeros(len(cells)), "Sex": cells})
    expected = [{"f": 0, "m": 1}.get((cell or "").strip().lower(), np.nan) for cell in cells]
    np.testing.assert_array_equal(matched_features(features, names, NAMES[1:])[:, 0], expected)


@pytest.mark.parametrize(
    ("columns", "wanted", "message"),
    [
        ({"sex": ["female"]}, NAMES[1:], "holds 'female', and in training it held 'F' and 'M'"),
        ({"sex": [1]}, NAMES[1:], "holds numbers, and in training"),
        ({"age": ["old"]}, NAMES[:1], "in training it held numbers"),
        ({"rr+1": [1]}, ["rr+1", "rr-1"], "lacks the feature 'rr-1'"),
        ({"age": [1, 2], "sex": ["F"]}, NAMES, "one value for each row"),
    ],
)
def test_features_unlike_the_models_are_refused(columns, wanted, message):
    with pytest.raises(InputError, match=message):
        matched_features(*features_of_columns(columns), wanted)


def test_a_data_frame_may_have_any_kind_of_gap_and_other_columns():
    table = pd.DataFrame({"name": list("abc"), "smokes": [True, None, False], "age": pd.array([1, 2, None], "Int64")})
    features, _ = features_of_any(table, wanted=["age", "smokes"])
    np.testing.assert_array_equal(features, [[1, 1], [2, np.nan], [np.nan, 0]])


@given(st.integers(0, 10**6), st.sampled_from([-999.0, 1e9, 3e38]))
def test_a_wild_value_or_a_gap_barely_changes_the_scaling(seed, wild):
    rng = np.random.default_rng(seed)
    features = np.column_stack([rng.normal(60, 10, 400), np.full(400, 7), np.full(400, np.nan)]).astype(np.float32)
    features[0, 0], features[1:50, 0] = wild, np.nan
    scaling = Scaling.fit_features(features)
    scaled = scaling.apply(features)
    assert 0.7 < scaled[50:, 0].std() < 1.1
    assert abs(scaled[0, 0]) == FEATURE_LIMIT
    assert scaling.apply(np.full((1, 3), 1000, np.float32))[0, 1:].tolist() == [0, 0]


def test_a_feature_in_another_unit_or_with_no_value_gets_a_warning():
    ranges = usual_ranges(FEATURES)
    assert list(unusual_features(FEATURES, NAMES, ranges)) == []
    in_months, empty = unusual_features(FEATURES * np.float32([12, np.nan]), NAMES, ranges)
    assert "'age' is about" in in_months
    assert "'sex' has no value" in empty
