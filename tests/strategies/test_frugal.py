"""Tests `frugal`'s plans, without training."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from nas1d.strategies import ALL_ROWS, contract
from nas1d.strategies.core.costs import Costs
from nas1d.strategies.core.protocol import EXHAUSTED, Budget, Done, Epoch, Request, Result
from nas1d.strategies.core.search import Search
from nas1d.strategies.core.simulation import Simulation, simulated_context
from nas1d.strategies.frugal import Frugal
from nas1d.strategies.frugal.candidates import portfolio
from nas1d.strategies.frugal.scorer import Scorer
from nas1d.strategies.spaces.modern import MODERN
from nas1d.strategies.spaces.paper import PAPER


def simulate(max_parameters=10**7, **options):
    context = simulated_context(0, None, epochs=100, max_parameters=max_parameters)
    context.space = MODERN
    return Simulation(Search(Frugal(context, **options)), trainers=2).run()


@pytest.mark.parametrize("check", contract.CHECKS)
def test_the_plan_for_many_rows_meets_the_contract(check):
    check(contract.starter(Frugal, {"few_rows": 0}))


def test_with_many_rows_it_tries_briefly_cheapest_first_and_continues_a_few():
    search = simulate(few_rows=0).search
    trained = [trial for trial in search.trials if trial.config["head"] != "ridge"]
    macs = [search.context.blueprint(trial.config).macs for trial in trained[:5]]
    assert macs[0] == min(macs)
    assert [trial.adaptive for trial in trained[:6]] == [False] * 5 + [True]
    continued = [trial for trial in trained if trial.parent is not None and search.trials[trial.parent].parent is None]
    assert 0 < len(continued) <= 4 < continued[0].number
    assert all(trial.epochs >= 5 * search.trials[trial.parent].epochs for trial in continued)


def test_compiling_is_not_taken_for_the_cost_of_an_epoch():
    context, costs = simulated_context(0, None), Costs()
    blueprint = context.blueprint(context.draw(random.Random(0)))
    result = Result(0, "completed", curve=(Epoch(1, 1.0, 1.0, 0.5, 5.0),), seconds=5.0, compile_seconds=3.0)
    costs.learn(blueprint, 1000, result)
    assert (costs.epoch(blueprint, 1000), costs.set_up) == pytest.approx((2, 3))


def test_with_few_rows_it_ends_on_refits_of_networks_that_saw_every_fold():
    search = simulate().search
    final = [search.trials[number] for number in search.final()]
    assert len(final) > 1
    for member in final:
        assert {trial.fold for trial in search.trials if trial.config == member.config} == {ALL_ROWS, *range(5)}


@pytest.mark.slow
@pytest.mark.parametrize("few_rows", [0, 2000])
def test_it_keeps_to_the_time_and_to_the_caps_on_the_whole_model(few_rows):
    simulation = simulate(40_000, few_rows=few_rows)
    search = simulation.search
    assert sum(search.context.blueprint(search.trials[number].config).parameters for number in search.final()) <= 40_000
    # The simulated clock charges a trial only when it ends, so the last two may overrun by their length.
    assert 2_500 < sum(result.seconds for result in simulation.results[:-2]) / 2 <= 5_000
    assert len(simulate(few_rows=few_rows, members=1).search.final()) == 1


def answer_after_one_trial(few_rows, left):
    """Run one trial of 10 s an epoch in a search with a large budget, and return its answer when `left` remains."""
    context = simulated_context(0, None, epochs=100)
    frugal = Frugal(context, few_rows=few_rows)
    request = frugal.ask(0, Budget(seconds=10_000, trials=None, epochs=1_000))
    curve = tuple(Epoch(epoch + 1, 1.0, 1.0, 0.5, seconds=10.0) for epoch in range(request.epochs))
    outcome = {"score": 0.5, "best_epoch": 1, "predictions": np.eye(3)[context.validation_labels[request.fold]]}
    frugal.tell(request, Result(0, "completed", curve=curve, seconds=10.0 * request.epochs, **outcome))
    return frugal.ask(1, left)


@pytest.mark.parametrize("few_rows", [0, 2000])
def test_out_of_time_it_says_how_much_was_left_and_how_much_would_have_done(few_rows):
    reason = answer_after_one_trial(few_rows, Budget(seconds=2.5, trials=None, epochs=200)).reason
    needed = int(re.fullmatch(r"stopped with 2 s left: the next network needs about (\d+) s", reason)[1])
    assert isinstance(answer_after_one_trial(few_rows, Budget(needed, trials=None, epochs=200)), Request)
    assert isinstance(answer_after_one_trial(few_rows, Budget(needed - 1, trials=None, epochs=200)), Done)


@pytest.mark.parametrize("few_rows", [0, 2000])
def test_out_of_epochs_it_says_so_and_does_not_blame_the_time(few_rows):
    reason = answer_after_one_trial(few_rows, Budget(seconds=9_000, trials=None, epochs=1)).reason
    assert int(re.fullmatch(r"stopped with 1 epoch left: the next network needs (\d+)", reason)[1]) > 1


@pytest.mark.parametrize(("refits_fail", "reason"), [(False, "the final model is complete"), (True, "but 2 failed")])
def test_after_its_last_refit_it_says_whether_the_model_is_complete(refits_fail, reason):
    search = Search(Frugal(simulated_context(0, 40), members=2))
    Simulation(search, fails=lambda trial: refits_fail and trial.fold == ALL_ROWS).run()
    assert reason in search.done.reason


@pytest.mark.parametrize("few_rows", [0, 2000])
def test_with_no_network_left_to_try_it_says_that_the_space_is_exhausted(few_rows):
    one_network = {parameter.name: parameter.values[:1] for parameter in PAPER.parameters}
    search = Search(Frugal(simulated_context(0, 50, choices=one_network), few_rows=few_rows))
    Simulation(search, fails=lambda trial: True).run()
    assert search.done == EXHAUSTED


def test_an_ensemble_takes_a_network_that_helps_and_not_one_that_harms():
    context = simulated_context(0, None)
    right = np.eye(3)[context.validation_labels[None]]
    wrong = np.roll(right, 1, axis=1)
    first, second = (np.where((np.arange(30) % 5 == at)[:, None], 0.6 * wrong + 0.4 * right, right) for at in (0, 1))
    assert Scorer(context, [None]).best_ensemble([first, second, wrong]) == 2


@pytest.mark.parametrize("few_rows", [0, 2000])
@pytest.mark.parametrize("seconds", [0.5, 5, 10, 15, 20, 40])
def test_however_short_the_time_the_first_network_is_a_known_one(few_rows, seconds):
    context = simulated_context(0, None, epochs=400)
    context.space, context.shape = MODERN, replace(context.shape, length=1000, channels=12)
    known = [candidate.config for candidate in portfolio(context, random.Random(0))]
    assert Search(Frugal(context, few_rows=few_rows)).ask(seconds).config in known
