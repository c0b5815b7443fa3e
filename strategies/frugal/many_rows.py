"""Plans `frugal`'s search when there are enough rows to trust one validation part."""

import random
from collections.abc import Collection

from nas1d.strategies.core.context import Context
from nas1d.strategies.core.protocol import Budget, Request, Result
from nas1d.strategies.frugal.candidates import Candidate
from nas1d.strategies.frugal.plan import Plan, Proposal, Unaffordable, is_trainable
from nas1d.strategies.frugal.scorer import Scorer

_SHORT_TRIALS_SHARE = 0.25  # of the budget
_SHORT_TRIALS_PLANNED = 12  # of the cheapest network, on one trainer
_PROMOTED = 4
_MIN_USEFUL_SHARE = 0.4  # of the epochs that the cheapest network would get


class ManyRows(Plan):
    """Gives many networks a short trial, gives the best a long one, and averages those."""

    def __init__(self, context: Context, rng: random.Random, max_members: int) -> None:
        super().__init__(context, rng, max_members)
        self._scorer = Scorer(context, [None])
        self._objectives: dict[Candidate, float] = {}
        self._leaders: list[Candidate] = []  # the networks whose checkpoints are kept, best first
        self._long_started: set[Candidate] = set()
        self._long_ended: set[Candidate] = set()
        self._short_epochs = 0  # set by the first short trial

    def first_cost(self, candidate: Candidate) -> float:
        return self.epoch_seconds(candidate)

    def propose(self, left: Budget) -> Proposal | None:
        if not self._long_started:
            proposal = self._start_short_trial(left)
            if proposal is not None:
                return proposal
        # The last short trials are of the largest networks, which are often the best, so they are waited for.
        if not self._leaders or any(map(self._can_be_promoted, self.open.values())):
            return None
        return self._promote(left) or self._start_long_trial(left) or self._prolong(left)

    def learn(self, candidate: Candidate, request: Request, result: Result) -> None:
        if result.predictions is None:
            return
        candidate.trial = result.trial
        candidate.epochs += len(result.curve)
        candidate.outputs[None] = result.predictions
        self._objectives[candidate] = self._scorer.objective(result.predictions)
        if candidate in self._long_started:
            self._long_ended.add(candidate)
        if candidate not in self._leaders:
            self._leaders.append(candidate)
        self._leaders.sort(key=lambda leader: self._objectives[leader], reverse=True)
        del self._leaders[self.max_members + _PROMOTED :]
        self.final = [member.trial for member in self._choose_ensemble() if member.trial is not None]

    def checkpoints(self) -> Collection[int]:
        return [leader.trial for leader in self._leaders if leader.trial is not None]

    def _choose_ensemble(self) -> list[Candidate]:
        """Return the leaders to average. Each costs time at the end, which one with only a short trial won't repay."""
        best, *others = self._leaders
        if self._long_ended.isdisjoint(self._leaders):
            others = []
        members = [best, *(other for other in others if other in self._long_ended or not is_trainable(other))]
        members = members[: self.count_within_caps(members)]
        return members[: self._scorer.best_ensemble([member.outputs[None] for member in members])]

    def _start_short_trial(self, left: Budget) -> Proposal | None:
        """Propose a short trial of an untried network, while the budget for those lasts."""
        if self._leaders and self.share_spent(left) >= _SHORT_TRIALS_SHARE:
            return None
        seconds_available = left.seconds - self._long_trials_seconds
        fallback = None
        for candidate in self.untried(self._leaders):
            epochs = min(self._short_trial_epochs(candidate), self.full_epochs(candidate))
            adaptive = bool(self._leaders) and not candidate.known
            proposal = candidate, Request(candidate.config, epochs=epochs, schedule=epochs, adaptive=adaptive)
            epoch_seconds = self.epoch_seconds(candidate)
            # Before any trial has ended the costs are guesses, which are no reason to pass over a known network.
            is_trusted = candidate.known and not self._leaders
            is_promising = is_trusted or self._long_trials_seconds / epoch_seconds >= self._min_useful_epochs(candidate)
            if is_promising and epochs * epoch_seconds <= seconds_available:
                return proposal
            if fallback is None:
                fallback = proposal
        # Until there is a model, a network that does not fit is better than none.
        return None if self._leaders else fallback

    def _promote(self, left: Budget) -> Proposal | None:
        """Propose to continue one of the best short trials."""
        promotions_left = max(0, max(_PROMOTED, self.trainers) - len(self._long_started))
        waiting = [leader for leader in self._leaders if self._can_be_promoted(leader)]
        for candidate in waiting[:promotions_left]:
            epochs = min(self.full_epochs(candidate), candidate.epochs + self.affordable_epochs(candidate, left))
            if epochs > candidate.epochs and epochs >= self._min_useful_epochs(candidate):
                self._long_started.add(candidate)
                return _continuation(candidate, epochs)
        return None

    def _start_long_trial(self, left: Budget) -> Proposal | None:
        """Propose a long trial of an untried network."""
        for candidate in self.untried(self._leaders):
            epochs = min(self.full_epochs(candidate), self.affordable_epochs(candidate, left))
            min_epochs = self._min_useful_epochs(candidate)
            if epochs >= min_epochs:
                self._long_started.add(candidate)
                request = Request(candidate.config, epochs=epochs, schedule=epochs, adaptive=not candidate.known)
                return candidate, request
            self.unaffordable.append(Unaffordable(candidate, min_epochs))
        return None

    def _prolong(self, left: Budget) -> Proposal | None:
        """Propose more epochs for the best network, in time that is too short for a new one."""
        for candidate in self._leaders:
            can_continue = is_trainable(candidate) and not candidate.failed and candidate not in self.open.values()
            if can_continue and candidate in self._long_ended:
                epochs = min(self.context.epochs, candidate.epochs + self.affordable_epochs(candidate, left))
                if epochs > candidate.epochs:
                    return _continuation(candidate, epochs)
        return None

    @property
    def _long_trials_seconds(self) -> float:
        return (1 - _SHORT_TRIALS_SHARE) * self.total_seconds

    def _can_be_promoted(self, candidate: Candidate) -> bool:
        return is_trainable(candidate) and candidate not in self._long_started

    def _short_trial_epochs(self, candidate: Candidate) -> int:
        """Return the length of a short trial, which is the same for all networks so that their scores compare."""
        if not self._short_epochs:
            seconds_each = _SHORT_TRIALS_SHARE * self.total_seconds / _SHORT_TRIALS_PLANNED
            epochs = round(seconds_each / self.reference_epoch_seconds(fallback=candidate))
            max_epochs = min(self.context.epochs, self.min_full_epochs) // 5
            self._short_epochs = max(1, min(max_epochs, epochs))
        return self._short_epochs

    def _min_useful_epochs(self, candidate: Candidate) -> int:
        """Return the fewest epochs worth a long trial: a large network with few loses to a small one with many."""
        epochs_of_cheapest = self._long_trials_seconds / self.reference_epoch_seconds(fallback=candidate)
        return max(1, int(_MIN_USEFUL_SHARE * min(self.full_epochs(candidate), epochs_of_cheapest)))


def _continuation(candidate: Candidate, epochs: int) -> Proposal:
    """Return the proposal to train a network on, to so many epochs in all."""
    return candidate, Request(candidate.config, epochs=epochs, schedule=epochs, parent=candidate.trial, adaptive=True)
