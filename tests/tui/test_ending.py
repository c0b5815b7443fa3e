"""The text that ends `run` and `search`, on made-up studies."""

import math
import shlex
from dataclasses import replace

import msgspec
import polars as pl
import pytest

from nas1d.bench.results.reading import Results
from nas1d.harness.benchmarks.measure import made_up
from nas1d.harness.benchmarks.measure.made_up import make_up
from nas1d.strategies.core.registry import BUILT_IN
from nas1d.tui.console import doubts
from nas1d.tui.console.ending import ending
from nas1d.tui.console.summary import summarise
from support import table

NAMES = [*BUILT_IN, *(f"plug_in:AStrategyWithAVeryLongNameNumber{number}" for number in range(9))][:9]
TWO = {"random": 0.5, "genetic": 0.9}
LONG_ERROR = "KeyError: first line\n" + "\x1b[2J and so on " * 200 + "last line"


def screen_lines(text):
    return sum(max(1, math.ceil(len(line) / 100)) for line in text.split("\n"))


def checked_ending(folder):
    """Return the ending, once it is known to be short, printable and complete."""
    text = ending(Results(folder))
    assert screen_lines(text) <= 25, text
    assert text.replace("\n", "").isprintable()
    assert f"nas1d-bench report {shlex.quote(str(folder))}" in text
    assert "SYNTHETIC" in text.split("\n")[0]
    return text


def words(text):
    return " ".join(text.split())


@pytest.fixture
def nine_strategies(monkeypatch):
    """`make_up` takes each strategy's name for its label, which is not so for a plug-in."""
    labels = {name.rpartition(":")[2]: name for name in NAMES}
    resolve = made_up.resolve_settings
    monkeypatch.setattr(
        made_up,
        "resolve_settings",
        lambda preset, config, flags: resolve(preset, config, flags | {"strategies": ",".join(labels.values())}),
    )
    return {label: 0.5 + number / 20 for number, label in enumerate(labels)}


@pytest.mark.slow
def test_a_study_ends_with_its_answer_a_table_its_doubts_and_the_next_command(tmp_path):
    text = checked_ending(make_up(tmp_path / "my study", TWO))
    answer, scores, doubted, command = text.split("\n\n")
    runs = table(tmp_path / "my study", "runs")
    assert "It leads random by more than chance" in words(answer)
    assert answer.endswith(runs.sort("val_score", descending=True, maintain_order=True)["run_id"][0])
    assert "SYNTHETIC" in scores and "majority class" in words(scores)
    assert [line.split()[:5] for line in scores.split("\n")[-2:]] == [
        [name, "6", "of", "6", f"{runs.filter(strategy=name)['test_score'].mean():.4f}"] for name in reversed(TWO)
    ]
    assert doubted.startswith("What to doubt:\n- The data is SYNTHETIC")
    assert command.startswith("For the full report")


@pytest.mark.slow
def test_nine_strategies_fit_and_the_best_is_in_the_table(tmp_path, nine_strategies):
    text = checked_ending(make_up(tmp_path, nine_strategies, 2))
    best = table(tmp_path, "runs").group_by("strategy").agg(pl.col("test_score").mean()).sort("test_score")[-1]
    assert f"{best['strategy'].item()} 2 of 2 {best['test_score'].item():.4f}" in words(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"datasets": ("one", "two")}, ["by genetic", "one (SYNTHETIC data) test", "two (SYNTHETIC data) test"]),
        ({"datasets": [f"set{number}" for number in range(20)], "repeats": 1}, ["over 20 data sets", "more rows"]),
        ({"labels": ()}, ["genetic has the best mean test rmse", "training mean"]),
        ({"holdout": 0}, ["No test rows were kept, so nothing shows"]),
        ({"budget": "5s"}, ["4 runs took longer than the budget"]),
        ({"resample": True}, ["genetic has the best"]),
        ({"subjects": 20}, ["independent cases were tested"]),
        ({"leave_out": ["one.random.1"]}, ["3 of 4 runs have results"]),
        ({"failed": ["one.random.0"], "error": LONG_ERROR}, ["one.random.0: failed (KeyError", "last line); it left"]),
        ({"failed": [f"one.{name}.{repeat}" for name in TWO for repeat in (0, 1)]}, ["4 runs failed", "No run left"]),
    ],
)
def test_every_kind_of_study_ends_within_the_limit(tmp_path, options, expected):
    text = words(checked_ending(make_up(tmp_path, TWO, **{"repeats": 2} | options)))
    assert [part for part in expected if part not in text] == [], text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["test accuracy", "95% interval", "recall", "majority class scores"]),
        (
            {"labels": [f"class{number}" for number in range(300)], "subjects": 3},
            ["more rows", "Some classes have no test rows"],
        ),
        ({"labels": ()}, ["test rmse (lower is better)", "rmse on each part"]),
        ({"holdout": 0}, ["has no test score", "No test rows were kept"]),
        ({"failed": ["one.random.0"], "error": LONG_ERROR}, ["left no model", "KeyError"]),
    ],
)
def test_a_single_run_ends_with_its_model_within_the_limit(tmp_path, options, expected):
    text = words(checked_ending(make_up(tmp_path, {"random": 0.8}, 1, **options)))
    assert [part for part in expected if part not in text] == [], text


def test_a_cut_table_of_classes_keeps_the_worst(tmp_path):
    labels = [f"class{number:02}" for number in range(30)]
    make_up(tmp_path, {"random": 1}, 1, labels=labels, rows=6000, right=lambda _, dataset: dataset.y != 29)
    assert "recall F1 class29" in words(checked_ending(tmp_path))


def test_a_score_at_chance_is_doubted_and_a_good_one_is_not(tmp_path):
    for skill in (0.1, 0.9):
        text = words(checked_ending(make_up(tmp_path / str(skill), {"random": skill}, 1)))
        assert ("no better than that of a constant prediction" in text) == (skill == 0.1)


@pytest.mark.parametrize(
    ("change", "doubt"),
    [({"split_by": "row"}, "not hold for new subjects"), ({"groups": None}, "No subjects are named")],
)
def test_subjects_that_may_lie_on_both_sides_are_doubted(tmp_path, change, doubt):
    results = Results(make_up(tmp_path, {"random": 0.9}, 1))
    assert doubt not in ending(results)
    results.datasets["one"] = msgspec.structs.replace(results.datasets["one"], **change)
    assert doubt in ending(results)


@pytest.mark.slow
@pytest.mark.parametrize("datasets", [["one"], ["one", "a data set with a long name", "three"]])
def test_no_doubt_is_cut_when_all_apply_at_once(tmp_path, monkeypatch, nine_strategies, datasets):
    sentences = list(doubts._DOUBTS.values())
    # Each applies to all but the last of several data sets, so that it must name them too.
    monkeypatch.setattr(doubts, "_DOUBTS", {lambda analysis: analysis.name != "three": text for text in sentences})
    failed = [f"one.{label}.0" for label in nine_strategies][-3:]
    folder = make_up(
        tmp_path,
        nine_strategies,
        2,
        datasets=datasets,
        failed=failed,
        error=LONG_ERROR,
        leave_out=["one.random.1"],
        budget="5s",
    )
    for file in folder.glob("trials/one.*"):
        file.write_bytes(b"not Parquet")
    text = words(checked_ending(folder))
    expected = [*sentences, "longer than the budget", "a part of the study", "3 runs failed", "Damaged or missing"]
    assert [part for part in expected if part not in text] == [], text


def test_real_data_is_not_called_synthetic(tmp_path, monkeypatch):
    make_dataset = made_up.make_dataset
    monkeypatch.setattr(
        made_up,
        "make_dataset",
        lambda name, *arrays, **options: replace(make_dataset(name, *arrays, **options), synthetic=name == "one"),
    )
    text = checked_ending(make_up(tmp_path, TWO, 1, datasets=("one", "two")))
    assert "- On one: The data is SYNTHETIC" in text and "two (SYNTHETIC" not in text


@pytest.mark.slow
def test_the_report_has_what_the_ending_leaves_out(tmp_path, command):
    make_up(tmp_path, TWO, 2)
    long_form = summarise(Results(tmp_path))
    assert long_form in command("report", tmp_path)
    page = (tmp_path / "report/index.html").read_text()
    for part in ("Each strategy against each", "Run time", "Mean work in a run", "Held equal", "most consistent"):
        assert part in long_form and part in page
