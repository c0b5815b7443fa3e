"""The run process: asks the strategy, hands trials to the trainers, tells it the results, and logs all that."""

import errno
import time
import traceback
from dataclasses import replace
from functools import partial

from nas1d.bench.data.search_rows import SearchRows
from nas1d.bench.data.signal_summary import summarise_signals
from nas1d.bench.results.journal import Asked, Ended, Journal, RunStatus, Told, append
from nas1d.bench.training.checkpoint import load_predictions
from nas1d.harness.errors import HaltError
from nas1d.harness.execution.program_cache import prune_programs
from nas1d.harness.execution.trainer import serve_trials
from nas1d.harness.execution.trainer_pool import TrainerPool
from nas1d.harness.processes.fork_server import ForkServer, ForkServerLostError
from nas1d.harness.processes.timers import killed_at
from nas1d.harness.study.job import Job, make_context
from nas1d.strategies.core.costs import FINISHING_SECONDS, member_seconds
from nas1d.strategies.core.errors import DamageError, ProtocolError
from nas1d.strategies.core.protocol import Result
from nas1d.strategies.core.registry import create, load_with_digest
from nas1d.strategies.core.search import Search, Trial
from nas1d.strategies.spaces.blueprint import Blueprint
from nas1d.strategies.spaces.windows import LONG_ROW

MAX_FAILURES_IN_A_ROW = 100
_POLL_SECONDS = 0.1
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS, errno.ENOMEM, errno.EAGAIN)


def run_search(job: Job, rows: SearchRows, rows_to_score: int, origin: float) -> Ended:
    """Start the search, or resume it from its journal, and return how it ended.

    `origin` is the monotonic time at which the run's `elapsed_s` would be 0.
    """
    # The limit holds even if the supervisor is stopped or stuck. The trainers die with this process.
    with killed_at(origin + job.settings.limit):
        return _run_search(job, rows, rows_to_score, origin)


def _run_search(job: Job, rows: SearchRows, rows_to_score: int, origin: float) -> Ended:
    # The trainers' fork server is made first: a plug-in may start threads or a GPU, which no fork survives.
    fork_server = ForkServer.of_this_process(partial(serve_trials, job, rows))
    pool = TrainerPool(fork_server, slots=job.slots, hang_s=job.settings.hang)
    prune_programs()
    strategy_class, digest = load_with_digest(job.strategy.name)
    if digest != job.source_digest:
        raise HaltError(f"the source of {job.strategy.name} changed during the study; restore it to resume")
    may_cut_windows = job.settings.windows or job.shape.length > LONG_ROW
    context = make_context(
        job.settings,
        shape=job.shape,
        caps=job.caps,
        seed=job.seed,
        held_out=rows.held_out,
        rows=rows_to_score,
        signals=summarise_signals(rows.inputs) if may_cut_windows else None,
        has_few_subjects=rows.has_few_subjects,
    )
    status: RunStatus
    try:
        search = Search(create(strategy_class, context, job.strategy.options))
        loop = _SearchLoop(job, search, pool, rows=rows, origin=origin)
        status, reason = loop.run()
    except (HaltError, ForkServerLostError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _MACHINE_FAULTS:
            raise
        traceback.print_exc()
        status, reason = "failed", _describe_error(error)
    return Ended(elapsed_s=time.monotonic() - origin, status=status, reason=reason)


def _describe_error(error: Exception) -> str:
    if isinstance(error, ProtocolError | DamageError):
        return str(error)
    return f"{type(error).__name__}: {error}"


class _SearchLoop:
    """Passes trials from the strategy to the trainers, and their results back, until the search ends."""

    def __init__(self, job: Job, search: Search, pool: TrainerPool, rows: SearchRows, origin: float) -> None:
        self._folder = job.folder
        self._budget = job.settings.budget
        self._search = search
        self._pool = pool
        self._blueprints: dict[int, Blueprint] = {}  # by trial
        self._origin = origin
        self._held_out = rows.held_out
        self._row_seconds: dict[int, float] = {}  # to train on one row or crop, by trial
        self._failures_in_a_row = 0

    def run(self) -> tuple[RunStatus, str]:
        """Search until the strategy is done or the budget is spent, and return the run's status with its reason."""
        self._resume()
        search = self._search
        worth_asking = True  # a strategy that had no trial to offer is not asked again before the next result
        while True:
            seconds_left = self._seconds_left()
            # However late it starts, a run tries one trial.
            if seconds_left <= 0 and (search.trials or search.done):
                break
            if worth_asking and self._pool.has_room and not search.done:
                worth_asking = self._ask(seconds_left)
            elif search.done and not search.open:
                return "completed", search.done.reason
            elif self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
                return "failed", f"{MAX_FAILURES_IN_A_ROW} trials in a row failed"
            elif self._collect():
                worth_asking = True
        self._wind_down()
        return "stopped_at_budget", "its time was up"

    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def _seconds_left(self) -> float:
        """Return the seconds until the search must stop, for the run to end within its budget."""
        final = sum(self._scoring_seconds(trial, self._row_seconds[trial]) for trial in self._search.final())
        open_trials = [self._scoring_seconds(trial, seconds) for trial, seconds in self._pool.row_seconds.items()]
        scoring = max(final, member_seconds(0, 0), *open_trials)
        return self._budget - min(FINISHING_SECONDS + scoring, self._budget / 2) - self._elapsed()

    def _scoring_seconds(self, trial: int, row_seconds: float) -> float:
        """Return the seconds that a trial's network would add to finalizing the run."""
        return member_seconds(row_seconds, self._search.context.inputs_to_score(self._blueprint(trial)))

    def _blueprint(self, trial: int) -> Blueprint:
        if trial not in self._blueprints:
            self._blueprints[trial] = self._search.context.blueprint(self._search.trials[trial].config)
        return self._blueprints[trial]

    def _resume(self) -> None:
        """Replay the journal into the strategy, and submit the trials that were open."""
        for event in Journal(self._folder.journal).events:
            if isinstance(event, Asked):
                self._search.replay_ask(event.seconds_left, event.trial)
            elif isinstance(event, Told):
                self._tell(event.result)
        for trial in self._search.open.values():
            self._pool.submit(trial)

    def _ask(self, seconds_left: float) -> bool:
        """Ask the strategy for a trial, and return whether it gave one."""
        started = self._elapsed()
        answer = self._search.ask(seconds_left)
        now = self._elapsed()
        trial = answer if isinstance(answer, Trial) else None
        append(
            self._folder.journal, Asked(elapsed_s=now, seconds_left=seconds_left, suggest_s=now - started, trial=trial)
        )
        if trial is not None:
            self._pool.submit(trial)
        return trial is not None

    def _collect(self) -> bool:
        """Wait briefly for trials to end, tell the strategy of them, and return whether there were any."""
        ended = self._pool.collect(_POLL_SECONDS)
        for result, device in ended:
            self._tell(result)
            told = Told(elapsed_s=self._elapsed(), result=result, device=device, final=self._search.final())
            append(self._folder.journal, told)
            self._folder.prune_checkpoints(self._search.checkpoints())
        return bool(ended)

    def _tell(self, result: Result) -> None:
        if result.score is not None:
            units = self._held_out[self._search.open[result.trial].fold].units
            result = replace(result, predictions=units.pool(load_predictions(self._folder.predictions(result.trial))))
        self._search.tell(result)
        if result.has_model:
            rows = self._search.context.inputs_per_epoch(self._blueprint(result.trial))
            self._row_seconds[result.trial] = min((epoch.seconds for epoch in result.curve), default=0) / rows
        self._failures_in_a_row = 0 if result.has_model else self._failures_in_a_row + 1

    def _wind_down(self) -> None:
        """Stop the open trials, and give them half of the remaining time to hand in their results."""
        self._pool.stop()
        grace_ends = (self._elapsed() + self._budget) / 2
        while self._search.open:
            # Until there is a model, a late one is better than none; the limit still holds.
            if self._elapsed() > grace_ends and self._search.final():
                self._pool.abandon()
            self._collect()
