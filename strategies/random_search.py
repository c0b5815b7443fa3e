"""Random search."""

from typing import Any

from keras_tuner.oracles import RandomSearchOracle

from nas1d.strategies.context import Context
from nas1d.strategies.oracle import QuietOracle, config_of
from nas1d.strategies.protocol import EXHAUSTED, Answer, Budget, Request, Result, Strategy


class _Oracle(QuietOracle, RandomSearchOracle):  # type: ignore[misc]
    pass


class RandomSearch(Strategy):
    """Every value of every trial is drawn uniformly."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._oracle = _Oracle(lambda: context.draw(self.rng), max_trials=None, seed=context.seed)
        self._open: dict[int, Any] = {}

    def ask(self, trial: int, left: Budget) -> Answer:
        proposal = self._oracle.open_trial()
        if proposal.status != "RUNNING":
            return EXHAUSTED
        self._open[trial] = proposal
        return Request(config_of(proposal))

    def tell(self, request: Request, result: Result) -> None:
        self._oracle.close_trial(self._open.pop(result.trial), result.score)
