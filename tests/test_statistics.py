"""The statistics against known values, and the conclusion against made-up studies whose truth is known."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from made_up import CARDS, WATTS, make_up
from nas1d.bench.analysis import comparison, curves, ranks, summary
from nas1d.bench.analysis.findings import study_findings
from nas1d.bench.analysis.intervals import central, mean_interval, resampled
from nas1d.bench.data.splits import make_split
from nas1d.bench.metrics import tally
from nas1d.bench.results.reading import load_results
from nas1d.tui.conclusion import best_model_line, conclusion
from nas1d.tui.summary import summarise


def findings_of(path, *arguments, **options):
    return study_findings(load_results(make_up(path, *arguments, **options)))[0]


def concluded(path, *arguments, **options):
    return " ".join(conclusion(findings_of(path, *arguments, **options)))


def test_holm_gives_what_r_gives():
    assert comparison.holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert comparison.holm(np.array([0.6, 0.7])).tolist() == [1, 1]


def test_the_rank_test_is_exact_in_small_samples_even_with_ties():
    assert comparison.rank_test(np.arange(5, 10), np.arange(5)) == pytest.approx(2 / 252)
    assert comparison.rank_test(np.ones(3), np.zeros(3)) == pytest.approx(2 / 20)
    assert comparison.rank_test(np.ones(25), np.ones(25)) == 1
    assert comparison.rank_test(np.ones(1), np.zeros(9)) is None
    assert [comparison.repeats_needed(pairs) for pairs in (1, 3, 10)] == [4, 5, 6]


def test_the_corrected_t_test_gives_the_values_worked_by_hand():
    gaps = np.array([0.02, 0.01, 0.03, 0.0, 0.04])
    assert comparison.overlapping_splits_test(gaps, 1 / 7) == pytest.approx((0.0969, -0.0057, 0.0457), abs=1e-4)
    assert comparison.overlapping_splits_test(gaps, 0)[0] == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)
    assert comparison.overlapping_splits_test(np.full(5, 0.1), 0.1) is None


@given(*[st.lists(st.integers(0, 4), min_size=2, max_size=4)] * 2)
def test_the_probability_of_winning_is_mann_whitneys_share(first, second):
    scores = {"first": first, "second": second}
    by_repeat = {name: dict(enumerate(own)) for name, own in scores.items()}
    pair = comparison.compare_on_one_split(by_repeat, None).row(0, named=True)
    wins = stats.mannwhitneyu(scores[pair["strategy"]], scores[pair["against"]]).statistic
    assert pair["probability"] == pytest.approx(wins / len(first) / len(second))


def test_equal_strategies_are_seldom_separated_by_seeds():
    rng, sure = np.random.default_rng(0), np.zeros(9)
    alarms = 0
    for _ in range(100):
        scores = {name: dict(enumerate(rng.normal(size=10))) for name in "abcd"}
        resampled = {name: sure + np.mean(list(own.values())) for name, own in scores.items()}
        alarms += comparison.compare_on_one_split(scores, resampled)["separated"].any()
    assert 0 < alarms <= 8


@pytest.mark.parametrize(
    ("metric", "known"),
    [
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("macro_f1", lambda *pair: metrics.f1_score(*pair, average="macro")),
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
    ],
)
def test_a_resample_is_scikit_learns_score_of_whole_subjects(metric, known):
    rng = np.random.default_rng(1)
    (labels, answers), units = rng.integers(3, size=(2, 90)), np.arange(90) // 30
    rows = [np.flatnonzero(units == unit) for unit in range(3)]
    draws = [np.concatenate([rows[unit] for unit in drawn]) for drawn in np.ndindex(3, 3, 3)]
    found = resampled([tally(metric, labels, answers)] * 2, units)
    assert set(found[0].round(6)) == {round(known(labels[at], answers[at]), 6) for at in draws}
    assert (found[0] == found[1]).all()


def test_the_interval_over_runs_is_near_students_and_covers_the_truth():
    scores = np.random.default_rng(0).normal(0.8, 0.02, 25)
    assert mean_interval(scores) == pytest.approx(stats.ttest_1samp(scores, 0).confidence_interval(), abs=0.001)
    intervals = map(mean_interval, np.random.default_rng(0).normal(size=(600, 8)))
    assert 0.92 < np.mean([low < 0 < high for low, high in intervals]) < 0.97
    assert mean_interval(scores[:4]) is None
    assert central(np.arange(1001)) == (25, 975)


@pytest.mark.parametrize(("metric", "best"), [("accuracy", [0.5, 0.7, 0.7]), ("rmse", [0.5, 0.5])])
def test_a_curve_charges_a_continued_trial_for_its_own_epochs_only(metric, best):
    trials = pl.DataFrame(
        {
            "trial": [0, 1, 2, 3],
            "parent": [None, None, 0, None],
            "fold": pl.Series([None] * 4, dtype=pl.Int64),
            "epochs": [2, 1, 6, 3],
            "val_score": [0.5, None, 0.7, 0.6],
            "elapsed_s": [1.0, 2.0, 3.0, 4.0],
        }
    )
    curve = curves.improvements(trials, metric)
    assert (curve["best"].to_list(), curve["epochs"][-1]) == (best, 10)
    reached = curves.cost_to_reach(curve, 0.65, metric)
    assert list(reached.values()) == ([3, 7, 3] if metric == "accuracy" else [1, 2, 1])


def test_a_run_with_no_score_yet_holds_the_median_curve_back():
    def run(seconds, best):
        return pl.DataFrame({"elapsed_s": seconds, "best": best}, {"elapsed_s": pl.Float64, "best": pl.Float64})

    curve = curves.typical_curve([run([10], [0.9]), run([50, 100], [0.6, 0.7]), run([], [])], "elapsed_s", "accuracy")
    assert (curve["elapsed_s"][0], curve["median"][0], curve["median"][-1]) == (50, 0.6, 0.7)


def test_summaries_energy_and_the_best_run_follow_the_tables(tmp_path):
    findings = findings_of(tmp_path, {"random": 0.7, "genetic": 0.7}, 4, gpus=CARDS, trials=40)
    runs = findings.runs.filter(strategy="genetic")
    tests, row = runs["test_score"].to_numpy(), findings.scores.row(-1, named=True)
    figures = [row[name] for name in ("best", "worst", "mean", "std")]
    assert figures == pytest.approx([tests.max(), tests.min(), tests.mean(), tests.std(ddof=1)])
    closest = summary.most_consistent(runs)["repeat"].item()
    assert closest == np.abs(tests - runs["val_score"].to_numpy()).argmin()
    assert findings.mean_energy_kwh[1] == pytest.approx(2 * WATTS * runs["wall_s"].mean() / 3.6e6)
    assert findings.importance.parameters["parameter"][0] == "training/batch_size"
    best = findings.best_run
    assert best["val_score"] == findings.runs["val_score"].max()
    assert best["test_score"] < findings.runs["test_score"].max()
    assert best["run_id"] in best_model_line(findings)


def test_ranks_and_profiles_over_several_data_sets(tmp_path):
    make_up(tmp_path, {"greedy": 0.3, "random": 0.6, "genetic": 0.95}, 1, datasets=tuple("abcde"), labels=())
    every = study_findings(load_results(tmp_path))
    ranked = ranks.ranks(every)
    assert set(ranked.select("strategy", "rank").rows()) == {("genetic", 1), ("random", 2), ("greedy", 3)}
    assert ranks.friedman(ranked) == pytest.approx(math.exp(-5))
    assert "Ranks over 5 data sets, SYNTHETIC" in summarise(every[0].results, every)
    times = {"dataset": "a", "repeat": [0, 0, 0, 1], "strategy": [*"xyzx"], "elapsed_s": [2, 6, math.inf, 1.0]}
    assert ranks.performance_ratios(pl.DataFrame(times, strict=False))["ratio"].to_list() == [1, 3, math.inf]


@pytest.mark.parametrize("labels", [("a", "b"), ()])
@pytest.mark.parametrize("resample", [False, True])
def test_a_clear_lead_is_named_and_a_near_tie_is_not(tmp_path, labels, resample):
    skills = {"greedy": 0.88, "random": 0.5, "genetic": 0.89}
    text = concluded(tmp_path, skills, 6, labels=labels, resample=resample, rows=1200)
    assert "It leads random by more than chance, but is not separated from g" in text
    assert all(part in text for part in ("SYNTHETIC", "Held equal", "A run spent on average"))
    assert "Never left the random start: greedy in 6 of 6 runs and genetic in 6 of 6 runs." in text
    assert ("6 different test parts" in text) == resample


def test_a_lead_from_seed_to_seed_must_also_survive_other_subjects(tmp_path):
    def right(key, dataset):
        """Each strategy fails on its own test subjects, whatever the seed."""
        tested = np.unique(dataset.groups[make_split(dataset, "subject", 0).rows("test")])
        return ~np.isin(dataset.groups, tested[:4] if key.strategy == "genetic" else tested[4:9])

    text = concluded(tmp_path, {"random": 0, "genetic": 0}, 6, right=right)
    assert "holds from seed to seed, but not when the test subjects are resampled" in text
    assert "leads" not in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"repeats": 3}, "Against random there are too few repeats to tell: give it 4"),
        ({"repeats": 1, "resample": True}, "too few repeats to tell: give it 3"),
        ({"subjects": 5}, "One test subject cannot be resampled"),
        ({"holdout": 0}, "No test rows were kept"),
    ],
)
def test_without_evidence_even_a_huge_gap_is_no_lead(tmp_path, options, words):
    text = concluded(tmp_path, {"random": 0.2, "genetic": 0.99}, **options)
    assert words in text
    assert "leads" not in text


def test_a_tiny_lead_or_spread_in_accuracy_has_the_same_four_decimals_as_any(tmp_path):
    def right(key, dataset):
        return np.random.default_rng(0).random(len(dataset.y)) > 0.003 * (key.run_id == "one.random.0")

    findings = findings_of(tmp_path, {"random": 0, "genetic": 0}, 6, rows=6000, right=right)
    assert 0 < (lead := findings.pairs["lead"][0]) < 1e-3
    text = summarise(findings.results)
    assert f" {lead:.4f} " in text and "e-0" not in text


def test_few_subjects_missing_runs_and_failures_are_said(tmp_path):
    gone, failed = ["one.genetic.5"], ["one.genetic.0", "one.genetic.1"]
    findings = findings_of(tmp_path, {"random": 0.1, "genetic": 0.25}, subjects=30, leave_out=gone, failed=failed)
    text = " ".join(conclusion(findings))
    assert "11 of 12 runs have ended" in text
    assert "3 subjects, so this holds for this split alone" in text
    assert "no better than the majority class" in text
    assert "one.genetic.1: failed (it broke); it left no model" in text
    assert findings.pairs["probability"].item() <= 3 / 5
    assert all(part in summarise(findings.results) for part in ("3 of 5", "3 good, 2 failed"))


def test_tied_means_name_every_rival_however_they_round(tmp_path):
    hits = {"greedy": [57, 51, 55], "random": [54, 52, 57], "genetic": [55, 57, 51], "bayesian": [52, 57, 54]}

    def right(key, dataset):
        return ~np.isin(
            np.arange(600), make_split(dataset, "subject", 0).rows("test")[hits[key.strategy][key.repeat] :]
        )

    verdict = conclusion(findings_of(tmp_path, dict.fromkeys(hits, 0), 3, right=right))[0]
    assert all(words in verdict for words in ("shares the best", *hits))


def test_over_splits_a_pair_is_judged_on_shared_repeats_and_a_test_part_counts_once():
    scores = {"late": {0: 0.50, 1: 0.52, 2: 0.51, 3: 0.9, 4: 0.9}, "early": {0: 0.60, 1: 0.61, 2: 0.62}}
    pair = comparison.compare_over_splits(scores, dict(enumerate(range(5))), 0.1).row(0, named=True)
    assert pair["lead_low"] < pair["lead"] == pytest.approx(-0.1)
    assert (pair["probability"], pair["separated"]) == (0, False)
    scores = {"lucky": dict(enumerate(np.linspace(0.9, 0.91, 10))), "other": dict.fromkeys(range(10), 0.5)}
    for parts, separated in ((range(10), True), ([0, 1] * 5, False)):
        assert comparison.compare_over_splits(scores, dict(enumerate(parts)), 0.1)["separated"].item() == separated


def test_resampling_a_small_cohort_holds_for_those_splits_alone(tmp_path):
    assert "holds for these splits alone" in concluded(tmp_path, {"random": 0.5}, 4, subjects=8, resample=True)
