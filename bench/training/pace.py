"""Fits a trial's epochs to the seconds that its strategy gave it."""

import time
from collections import deque
from statistics import fmean

from nas1d.strategies.core.search import Trial

_EPOCHS_AVERAGED = 3


class Pace:
    """Says at which epoch a trial ends. Without `seconds`, that is the epoch that it asked for."""

    def __init__(self, trial: Trial) -> None:
        self._max_epoch = self.last_epoch = trial.epochs
        self._deadline = None if trial.seconds is None else time.monotonic() + trial.seconds
        self._epoch_seconds: deque[float] = deque(maxlen=_EPOCHS_AVERAGED)

    def update(self, epoch: int, seconds: float) -> bool:
        """Take note of how long an epoch took, and return whether the last epoch has changed."""
        self._epoch_seconds.append(max(seconds, 1e-6))
        if self._deadline is None or epoch == self.last_epoch:
            return False
        # The learning rate needs one more epoch to end its fall, however late that is.
        epochs_left = max(1, round((self._deadline - time.monotonic()) / fmean(self._epoch_seconds)))
        before, self.last_epoch = self.last_epoch, min(self._max_epoch, epoch + epochs_left)
        return self.last_epoch != before
