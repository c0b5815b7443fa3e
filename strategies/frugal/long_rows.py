"""Plans `frugal`'s search when there are many long rows, so that few networks can be trained at all."""

from collections.abc import Collection
from itertools import chain
from math import ceil, inf

from nas1d.strategies.core.protocol import Budget, Request
from nas1d.strategies.frugal.candidates import Candidate
from nas1d.strategies.frugal.many_rows import ManyRows, continuation
from nas1d.strategies.frugal.plan import Proposal, Unaffordable

_NETWORKS_PLANNED = 4  # each is as large as this many full trainings allow
_TIMED_SHARE = 0.05  # of a network's epochs, which it trains before the rest are planned
_MIN_SHARE = 0.5  # of a network's full epochs, below which it would only weaken the average


class LongRows(ManyRows):
    """Trains each network in full, and averages the best. Short trials would say little, and take the time of that.

    A network's first trial only measures its speed, so that its learning rate can end its fall as the time runs out.
    """

    min_full_epochs, min_full_steps = 30, 4_000

    def propose(self, left: Budget) -> Proposal | None:
        proposal = self._continue_timed(left)
        # Each network that is being timed needs one more trial.
        trials_free = inf if left.trials is None else left.trials - sum(map(self._can_be_promoted, self.open.values()))
        if proposal or trials_free < 1:
            return proposal
        return self._start_network(left, is_timed=trials_free > 1) or self._prolong(left)

    def checkpoints(self) -> Collection[int]:
        timed = [candidate.trial for candidate in self._timed() if candidate.trial is not None]
        return [*super().checkpoints(), *timed]

    def _timed(self) -> list[Candidate]:
        """Return the networks whose first trial has ended, and that wait for the rest of their epochs."""
        return [candidate for candidate in self.tried if candidate.epochs and self._can_be_promoted(candidate)]

    def _continue_timed(self, left: Budget) -> Proposal | None:
        for candidate in self._timed():
            self._long_started.add(candidate)
            epochs = self._planned_epochs(candidate, left)
            if epochs > candidate.epochs:
                return continuation(candidate, epochs)
            self._long_ended.add(candidate)
        return None

    def _start_network(self, left: Budget, is_timed: bool) -> Proposal | None:
        """Propose the next network: the largest of the portfolio that fits, or else one near the best."""
        seconds_each = self.total_seconds * max(self.trainers, 2) / _NETWORKS_PLANNED
        known = [candidate for candidate in self._portfolio if not candidate.asked]
        fitting = [candidate for candidate in known if self._full_seconds(candidate) <= seconds_each]
        for candidate in chain(reversed(fitting), self.untried(self._leaders)):
            epochs = self._planned_epochs(candidate, left)
            min_epochs = ceil(_MIN_SHARE * self.full_epochs(candidate))
            # Every trainer gets a first network, however short the time.
            if epochs >= min_epochs or not self._leaders:
                epochs = max(1, epochs)
                timed = ceil(_TIMED_SHARE * epochs) if is_timed else epochs
                if not is_timed:
                    self._long_started.add(candidate)
                return candidate, Request(candidate.config, epochs=timed, schedule=epochs, adaptive=not candidate.known)
            self.unaffordable.append(Unaffordable(candidate, min_epochs))
        return None

    def _full_seconds(self, candidate: Candidate) -> float:
        return self.full_epochs(candidate) * self.epoch_seconds(candidate)

    def _planned_epochs(self, candidate: Candidate, left: Budget) -> int:
        """Return about the full epochs, changed so that a whole number of such trainings fills the time left."""
        affordable = candidate.epochs + self.affordable_epochs(candidate, left)
        trainings = max(1, round(affordable / self.full_epochs(candidate)))
        return min(self.context.epochs, affordable // trainings)
