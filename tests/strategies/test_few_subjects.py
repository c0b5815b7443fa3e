"""Many rows from few subjects: when that holds, the space and plan for it, and a beat's intervals."""

import random
from dataclasses import replace

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nas1d.bench.data.dataset import make_dataset
from nas1d.bench.data.ecg.context import FEATURE_NAMES, interval_features
from nas1d.bench.data.search_rows import SearchTargets
from nas1d.bench.data.splitting.splits import make_split
from nas1d.bench.training.fold_data import FoldData
from nas1d.bench.training.learner import Learner, initial_state
from nas1d.bench.training.step.augmentation import augmentation_pools
from nas1d.strategies.core.protocol import ALL_ROWS
from nas1d.strategies.core.search import Search
from nas1d.strategies.core.simulation import Simulation, simulated_context
from nas1d.strategies.frugal import Frugal
from nas1d.strategies.spaces.modern import MODERN
from nas1d.strategies.spaces.space import DataSummary
from nas1d.strategies.spaces.subjects import FEW_SUBJECTS
from training_cases import rows_of, stock_twin

ANONYMOUS = FEW_SUBJECTS.portfolio(DataSummary(5000, "macro_f1", has_context=True))[0]


@pytest.mark.parametrize(
    ("rows", "subjects", "unit", "expected"),
    [(3000, 20, "subject", True), (3000, 20, "row", False), (3000, 300, "subject", False), (600, 20, "subject", False)],
)
def test_subjects_are_few_only_where_the_split_keeps_them_whole(rows, subjects, unit, expected):
    x = np.random.default_rng(0).normal(size=(rows, 8))
    dataset = make_dataset("noise", x, np.arange(rows) % 2, groups=np.arange(rows) * subjects // rows)
    assert SearchTargets.of(dataset, make_split(dataset, unit, 0)).has_few_subjects == expected


def test_frugal_cross_validates_over_few_subjects_and_refits():
    context = simulated_context(0, trials=40, epochs=100)
    context.space, context.has_few_subjects = FEW_SUBJECTS, True
    search = Simulation(Search(Frugal(context, few_rows=0)), trainers=2).run().search
    assert {trial.fold for trial in search.trials} == {ALL_ROWS, *range(5)}
    assert {search.trials[number].fold for number in search.final()} == {ALL_ROWS}
    assert search.trials[0].config["training/subject_weights"] == "root"


@given(st.integers(0, 999))
def test_a_request_that_does_not_know_the_further_parameters_keeps_its_network(seed):
    config, shape = MODERN.sample(random.Random(seed)), simulated_context(0, None).shape
    assert FEW_SUBJECTS.blueprint(FEW_SUBJECTS.active(config), shape) == MODERN.blueprint(config, shape)


def test_strong_augmentation_inverts_half_the_rows():
    gains, _ = augmentation_pools(FEW_SUBJECTS.blueprint(ANONYMOUS, rows_of().shape), seed=0)
    assert np.mean(gains < 0) == pytest.approx(0.5, abs=0.01)
    assert np.log(np.abs(gains)).std() == pytest.approx(0.3, abs=0.01)


@pytest.mark.slow
def test_a_network_of_the_second_half_ignores_the_first_in_training_and_when_saved():
    rows = rows_of(length=40, channels=2)
    blueprint = FEW_SUBJECTS.blueprint(ANONYMOUS, rows.shape)
    data, state = FoldData(rows, None), initial_state(blueprint, 0)
    learner = Learner(blueprint, data, state, 0, "float32")
    list(learner.train(data.train, epoch=1))
    model = stock_twin(blueprint, rows, replace(state, weights=learner.state().weights))
    logits, x = np.concatenate(list(learner.validation_logits())), rows.x[data.validation]
    np.testing.assert_allclose(model(x * np.float32([0, 1])), keras.ops.softmax(logits), atol=1e-4)


@given(st.integers(0, 60), st.floats(0.4, 1.5))
def test_a_steady_rhythm_has_features_of_zero_at_any_rate(beats, interval):
    features = interval_features(np.arange(beats) * interval)
    assert features.shape == (beats, len(FEATURE_NAMES))
    assert np.isnan(features).all() if beats < 2 else np.abs(features).max() < 1e-5


def test_an_early_beat_stands_out_and_a_long_gap_does_not_rule_its_neighbours():
    peaks = np.arange(200.0)
    peaks[50] -= 0.4
    peaks[150:] += 600
    features = dict(zip(FEATURE_NAMES, interval_features(peaks).T, strict=True))
    assert features["rr_before_over_mean_80"][50] == pytest.approx(np.log(0.6), abs=0.01)
    assert features["rr_after_over_mean_80"][50] == pytest.approx(np.log(1.4), abs=0.01)
    assert features["irregularity_median_40"][50] == 0
    assert abs(features["rr_before_over_mean_80"][160]) < 0.03
