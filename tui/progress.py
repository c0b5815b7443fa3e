"""Plain progress lines on standard error."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from nas1d.bench.metrics import signed
from nas1d.bench.results.folder import RunKey
from nas1d.bench.results.journal import Journal
from nas1d.tui.text import clock, counted, say, score


class Progress:
    """Follows a study's runs, and estimates the time left from those that have ended."""

    def __init__(self, plan: Sequence[RunKey], ended: Sequence[dict[str, Any]], settings: dict[str, Any]) -> None:
        self._plan, self._settings = plan, settings
        self._seconds = {RunKey(run["dataset"], run["strategy"], run["repeat"]): run["wall_s"] for run in ended}
        self._last_line = time.monotonic()

    def tick(self, key: RunKey, metric: str, journal: Journal, elapsed_s: float) -> None:
        if time.monotonic() - self._last_line < min(max(elapsed_s / 10, 5), 300):
            return
        scores = [event.result.score for event in journal.told if event.result.score is not None]
        trials = f"{len(journal.told)}/{self._settings['trials'] or 'unlimited'} trials"
        state = f"{trials}, best validation {score(signed(metric, max(scores, default=None)))}, {clock(elapsed_s)}"
        self._line(key, state, self._projected(key, journal, elapsed_s), elapsed_s)

    def ended(self, key: RunKey, run: dict[str, Any]) -> None:
        self._seconds[key] = run["wall_s"]
        failed = f" ({run['failed_trials']} failed)" if run["failed_trials"] else ""
        state = (
            f"{run['status'].replace('_', ' ')} in {clock(run['wall_s'])} ({run['reason']}); "
            f"{counted(run['trials'], 'trial')}{failed}, "
            f"validation {score(run['val_score'])}, test {score(run['test_score'])}"
        )
        self._line(key, state, run["wall_s"], run["wall_s"])

    def _line(self, key: RunKey, state: str, projected_s: float | None, elapsed_s: float) -> None:
        self._last_line = time.monotonic()
        waiting = [other for other in self._plan if other != key and other not in self._seconds]
        left = "time left unknown"
        if projected_s is not None:
            later = sum(self._usual(other) or projected_s for other in waiting)
            left = f"about {clock(projected_s - elapsed_s + later)} left"
        say(f"[{len(self._plan) - len(waiting)}/{len(self._plan)}] {key.run_id}: {state}; {left}")

    def _usual(self, key: RunKey) -> float | None:
        """The mean time of the ended runs that are most like this one."""
        same_data = {other: seconds for other, seconds in self._seconds.items() if other.dataset == key.dataset}
        twins = [seconds for other, seconds in same_data.items() if other.strategy == key.strategy]
        return fmean(twins or same_data.values()) if same_data else None

    def _projected(self, key: RunKey, journal: Journal, elapsed_s: float) -> float | None:
        """The current run's whole time."""
        budget, trials, epochs = (self._settings[name] for name in ("budget", "trials", "total_epochs"))
        spent = sum(len(event.result.curve) for event in journal.told)
        share = max(len(journal.told) / trials if trials else 0, spent / epochs if epochs else 0)
        guess = (elapsed_s / share if share else self._usual(key)) if trials or epochs else budget
        return None if guess is None else max(elapsed_s, min(guess, budget))
