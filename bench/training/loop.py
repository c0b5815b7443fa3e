"""Trains one trial: epochs, validation and early stopping. Every strategy gets this same loop."""

import math
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_softmax

from nas1d.bench.metrics import merit
from nas1d.bench.training.checkpoint import BestEpoch, Checkpoint
from nas1d.bench.training.frozen import FrozenLearner
from nas1d.bench.training.learner import FoldData, Learner, initial_state
from nas1d.strategies.protocol import Epoch, Result, TrialStatus
from nas1d.strategies.search import Trial
from nas1d.strategies.seeds import derive_seed
from nas1d.strategies.spaces.blueprint import Blueprint


class Observer(Protocol):
    def batch_done(self, rows_trained: int) -> bool:
        """Called after each batch, with 0 in validation. True asks the trial to stop."""

    def epoch_done(self, epoch: Epoch) -> None: ...


@dataclass(frozen=True)
class Rules:
    """What all the trials of a study share."""

    metric: str
    patience: int
    order_seed: int
    precision: str
    xla: bool = False


class _DivergedError(Exception):
    pass


class _FirstBatches:
    """Passes an observer's calls on, and times the first batch of training and of validation, which compile."""

    def __init__(self, observer: Observer) -> None:
        self._observer, self._last = observer, time.monotonic()
        self.seconds: dict[bool, float] = {}

    def batch_done(self, rows_trained: int) -> bool:
        last, self._last = self._last, time.monotonic()
        self.seconds.setdefault(rows_trained > 0, self._last - last)
        return self._observer.batch_done(rows_trained)

    def epoch_done(self, epoch: Epoch) -> None:
        self._observer.epoch_done(epoch)


def train_trial(
    trial: Trial, blueprint: Blueprint, data: FoldData, rules: Rules, parent: Checkpoint | None, observer: Observer
) -> tuple[Result, Checkpoint | None]:
    start = (blueprint, data, parent.state if parent else initial_state(blueprint, trial.seed), trial.seed)
    learner = (
        FrozenLearner(*start) if blueprint.is_frozen else Learner(*start, rules.precision, rules.xla, trial.schedule)
    )
    best = parent.best if parent else None
    status: TrialStatus = "completed"
    curve: list[Epoch] = []
    observer = firsts = _FirstBatches(observer)
    try:
        for epoch in range(trial.start_epoch + 1, trial.epochs + 1):
            started = time.monotonic()
            train_loss, stopped = _train_epoch(learner, data, rules, epoch, observer)
            if stopped:
                status = "stopped"
                # A part of an epoch is scored only where the trial would otherwise leave nothing.
                if best is not None:
                    break
            latest = _validate(learner, data, rules, epoch, observer)
            curve.append(
                Epoch(epoch, train_loss, _known(latest.val_loss), _known(latest.score), time.monotonic() - started)
            )
            observer.epoch_done(curve[-1])
            if (
                best is None
                or blueprint.recipe.annealed
                or blueprint.is_frozen
                or math.isnan(latest.score)
                or (latest.score, -latest.val_loss) > (best.score, -best.val_loss)
            ):
                best = latest
            if stopped or blueprint.is_frozen or epoch - max(best.epoch, trial.start_epoch) >= rules.patience:
                break
    except _DivergedError as error:
        return Result(trial.number, "diverged", curve=tuple(curve), error=str(error)), None
    assert best is not None
    predictions = best.predictions if len(best.predictions) else None
    result = Result(
        trial.number,
        status,
        _known(best.score),
        _known(best.val_loss),
        best.epoch,
        tuple(curve),
        predictions=predictions,
        compile_seconds=0.0 if blueprint.is_frozen else sum(firsts.seconds.values()),
    )
    return result, Checkpoint(learner.state(), best)


def _known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _train_epoch(
    learner: Learner | FrozenLearner, data: FoldData, rules: Rules, epoch: int, observer: Observer
) -> tuple[float, bool]:
    """Returns the mean loss, and whether the epoch was cut short."""
    order = np.random.default_rng(derive_seed(rules.order_seed, "order", epoch)).permutation(data.train)
    total, seen = 0.0, 0
    for rows, loss in learner.train(order, epoch):
        if not math.isfinite(loss):
            raise _DivergedError(f"the training loss became {loss} in epoch {epoch}")
        total, seen = total + rows * loss, seen + rows
        # A ridge fit counts its rows only at its end, and has nothing to show before.
        if observer.batch_done(rows) and seen:
            return total / seen, True
    return total / seen, False


def _validate(
    learner: Learner | FrozenLearner, data: FoldData, rules: Rules, epoch: int, observer: Observer
) -> BestEpoch:
    weights = learner.weights()
    if not all(np.isfinite(vector).all() for vector in weights):
        raise _DivergedError(f"the weights overflowed in epoch {epoch}")
    if not len(data.validation):
        return BestEpoch(epoch, math.nan, math.nan, weights, np.empty(0, np.float32))
    batches = []
    for batch in learner.logits(data.validation):
        batches.append(batch)
        observer.batch_done(0)
    logits, labels, units = np.concatenate(batches), data.held_out.y, data.held_out.units
    if not np.isfinite(logits).all():
        raise _DivergedError(f"the validation outputs overflowed in epoch {epoch}")
    if scaling := data.target_scaling:
        losses = np.square(logits[:, 0] - scaling.apply(labels))
        predictions = scaling.inverse().apply(logits.astype(np.float64))
    else:
        log_probabilities = log_softmax(logits.astype(np.float64), axis=1)
        losses = -log_probabilities[np.arange(len(labels)), labels]
        predictions = np.exp(log_probabilities)
    score = merit(rules.metric, data.held_out.labels, units.pool(predictions))
    return BestEpoch(epoch, score, float(units.mean(losses).mean()), weights, predictions.astype(np.float32))
