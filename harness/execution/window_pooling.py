"""Settles how the final networks pool their windows, where their configurations left that to validation."""

from dataclasses import replace
from statistics import median_low

from nas1d.bench.results.journal import Journal
from nas1d.harness.study.job import Job
from nas1d.strategies.core.search import Trial
from nas1d.strategies.spaces.blueprint import BEST_POOLING, MAX_SHARES


def with_chosen_pooling(job: Job, final: list[Trial]) -> list[Trial]:
    """Return the trials, each with the pooling that scored best in place of `best`."""
    journal = Journal(job.folder.journal)
    return [
        replace(trial, config=trial.config | {"window/pool": _chosen_pooling(journal, trial)})
        if trial.config.get("window/pool") == BEST_POOLING
        else trial
        for trial in final
    ]


def _chosen_pooling(journal: Journal, member: Trial) -> str:
    """Return a member's own choice. A refit has none, and takes the middle choice of its network's folds."""
    results = [told.result for told in journal.told if journal.asked[told.result.trial][0].config == member.config]
    chosen = {result.trial: result.pooling for result in results if result.pooling}
    if member.number in chosen:
        return chosen[member.number]
    names = list(MAX_SHARES)
    return names[median_low(map(names.index, chosen.values() or names))]
