"""The spaces for long rows, their first windows, and `frugal`'s plan for them."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample

from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.signal_summary import summarise_signals
from nas1d.strategies.core.search import Search
from nas1d.strategies.core.simulation import Simulation, simulated_context
from nas1d.strategies.frugal import Frugal
from nas1d.strategies.spaces import SPACES, WINDOWED_SPACES, blueprint_in
from nas1d.strategies.spaces.blueprint import Shape
from nas1d.strategies.spaces.space import DataSummary, SignalSummary
from nas1d.strategies.spaces.windows import needs_windows
from nas1d.tui.common.network import describe_network

NOISE = np.random.default_rng(0).normal(size=(40, 1000, 2))
TWELVE_LEADS = SignalSummary(
    median_length=1000, mean_length=1000, longest=1000, channels=12, oversampling=1.5, is_aligned=False
)


def summary_of(x):
    return summarise_signals(Inputs(np.asarray(x, np.float32)))


@given(st.sampled_from(list(SPACES)), st.integers(0, 999), st.integers(1, 20_000))
def test_any_window_fits_the_longest_row_and_earlier_configurations_keep_their_networks(name, seed, length):
    shape = Shape(length, channels=2, outputs=3)
    assert 0 < blueprint_in(name, WINDOWED_SPACES[name].sample(random.Random(seed)), shape).input_length <= length
    config = SPACES[name].sample(random.Random(seed))
    for spelling in (config, WINDOWED_SPACES[name].active(config)):
        assert blueprint_in(name, spelling, shape) == SPACES[name].blueprint(config, shape)


@pytest.mark.parametrize(("factor", "downsampling"), [(1, 1), (5, 3), (10, 6)])
def test_the_first_downsampling_follows_the_bandwidth_whatever_the_baseline(factor, downsampling):
    x = resample(NOISE, 1000 * factor, axis=1) + np.linspace(100, 150, 1000 * factor)[:, None]
    first = WINDOWED_SPACES["modern"].portfolio(DataSummary(5000, "accuracy", summary_of(x)))[0]
    assert first["window/downsampling"] == downsampling


def test_rows_are_cut_if_they_are_long_and_share_no_shape():
    shape = Shape(1000, channels=2, outputs=2)
    assert needs_windows(shape, summary_of(NOISE))
    assert not needs_windows(shape, summary_of(NOISE + 0.5 * np.sin(np.arange(1000) / 50)[:, None]))
    assert not needs_windows(Shape(500, channels=2, outputs=2), summary_of(NOISE[:, :500]))


@given(st.integers(1, 10**6), st.integers(1, 64), st.floats(1, 128), st.sampled_from([50, 5000]))
def test_the_portfolio_is_valid_for_any_signals(length, channels, oversampling, rows):
    space, signals = (
        WINDOWED_SPACES["modern"],
        SignalSummary(length, length, length, channels, oversampling, is_aligned=False),
    )
    config = space.nearest(space.portfolio(DataSummary(rows, "accuracy", signals))[0], random.Random(0))
    assert "windows of" in describe_network(space.blueprint(config, Shape(length, channels, outputs=2)))


def test_no_first_network_pads_every_row_to_one_huge_record():
    portfolio = WINDOWED_SPACES["modern"].portfolio
    assert not all(config["window/length"] for config in portfolio(DataSummary(600, "accuracy", TWELVE_LEADS)))
    one_huge = replace(TWELVE_LEADS, longest=10**6)
    assert all(config["window/length"] for config in portfolio(DataSummary(600, "accuracy", one_huge)))


def new_search(trials):
    context = simulated_context(0, trials, epochs=100)
    context.space, context.shape, context.signals = WINDOWED_SPACES["modern"], Shape(1000, 12, 3), TWELVE_LEADS
    return Search(Frugal(context, few_rows=0))


@pytest.mark.parametrize("trials", [1, 3, 20])
def test_with_time_to_spare_every_network_gets_one_full_trial_that_the_clock_will_not_cut(trials):
    search = Simulation(new_search(trials), trainers=2).run().search
    trained = [trial for trial in search.trials if trial.config["head"] != "ridge"]
    assert len(search.trials) == trials
    assert all(trial.epochs == 100 and trial.parent is None and trial.seconds > 3000 for trial in trained)


@pytest.mark.parametrize("seconds", [0.1, 5, 20])
def test_with_little_time_the_first_trial_ends_before_the_budget_does(seconds):
    trial = new_search(trials=None).ask(seconds)
    assert trial.epochs >= 1 and max(0, seconds / 4 - 5) <= trial.seconds < seconds
