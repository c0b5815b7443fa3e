"""Plans `frugal`'s search when there are many long rows, so that few networks can be trained at all."""

from itertools import chain
from math import ceil, inf

from nas1d.strategies.core.protocol import Budget, Request
from nas1d.strategies.frugal.candidates import Candidate
from nas1d.strategies.frugal.many_rows import ManyRows
from nas1d.strategies.frugal.plan import Proposal, Unaffordable

_NETWORKS_PLANNED = 4  # each is as large as this many full trainings allow
_MIN_TRAINERS = 2  # that are planned for, since the first trial is asked for before the others show
# A trial's epochs may differ from the full number by these factors, so that whole trainings fill the time.
_MIN_SHARE, _MAX_SHARE = 0.5, 1.5
_LAST_TRAININGS = 3
_MAX_SPEED_UP = 3  # how many times faster than predicted a network may turn out


class LongRows(ManyRows):
    """Trains each network in full, and averages the best. Short trials would say little, and take the time of that.

    Each trial is given its seconds, so that its learning rate ends its fall as those run out.
    """

    min_full_epochs, min_full_steps = 20, 3_000

    def propose(self, left: Budget) -> Proposal | None:
        return self._start_network(left) or self._prolong(left)

    def _start_network(self, left: Budget) -> Proposal | None:
        """Propose the largest untried network of the portfolio that fits, or else one near the best."""
        seconds_each = self.total_seconds * max(self.trainers, _MIN_TRAINERS) / _NETWORKS_PLANNED
        known = [candidate for candidate in self._portfolio if not candidate.asked]
        fitting = [candidate for candidate in known if self._full_seconds(candidate) <= seconds_each]
        for candidate in chain(reversed(fitting), self.untried(self._leaders)):
            max_epochs, seconds = self._allowance(candidate, left)
            predicted_epochs = min(seconds / self.epoch_seconds(candidate), left.epochs or inf)
            min_epochs = ceil(_MIN_SHARE * self.full_epochs(candidate))
            # Until there is a model, a network that is trained too briefly is better than none.
            if self._leaders and predicted_epochs < min_epochs:
                self.unaffordable.append(Unaffordable(candidate, min_epochs))
                continue
            epochs = max(1, int(min(max_epochs, _MAX_SPEED_UP * predicted_epochs, left.epochs or inf)))
            self._long_started.add(candidate)
            adaptive = bool(self._leaders) and not candidate.known
            return candidate, Request(
                candidate.config, epochs=epochs, schedule=epochs, seconds=seconds, adaptive=adaptive
            )
        return None

    def _full_seconds(self, candidate: Candidate) -> float:
        return self.full_epochs(candidate) * self.epoch_seconds(candidate)

    def _allowance(self, candidate: Candidate, left: Budget) -> tuple[int, float]:
        """Return a trial's most epochs and its seconds. The last few trainings share the time left evenly."""
        finalizing = max(self.trainers, _MIN_TRAINERS) * self.finalize_seconds(candidate)
        overhead, full_epochs = self.costs.set_up + finalizing, self.full_epochs(candidate)
        trainings = max(1, round(left.seconds / (self._full_seconds(candidate) + overhead)))
        if trainings > _LAST_TRAININGS:
            return full_epochs, left.seconds - overhead
        max_epochs = min(self.context.epochs, int(_MAX_SHARE * full_epochs))
        return max_epochs, max(0.0, left.seconds / trainings - overhead)
