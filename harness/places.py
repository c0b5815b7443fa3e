"""Where a study's runs are supervised: on this machine, or on a cluster."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from typing import Any, Protocol

from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.journal import Journal
from nas1d.harness.devices import Machine, find_machine
from nas1d.harness.errors import Interrupted
from nas1d.harness.job import Job, Order
from nas1d.harness.launcher import Launcher
from nas1d.harness.settings import Settings
from nas1d.harness.supervisor import Supervisor


@dataclass(frozen=True)
class Listener:
    """What the coordinator hears of its runs. `ended` may stop the study by raising."""

    tick: Callable[[Job, Journal, float], None]
    ended: Callable[[Job, dict[str, Any]], None]


class Place(Protocol):
    machine: Machine  # for study.json
    shares: Sequence[Machine]  # what a run gets, for each that can go at once

    def check(self, folder: ResultsFolder) -> None:
        """Raise unless every run could write there. The study's lock is held."""

    def run(self, orders: Iterator[Order], signals: list[int], listener: Listener) -> None:
        """Start them in this order, and return when all have ended for good."""


class Here:
    """A thread for each share of this machine. They only watch: the runs are processes."""

    def __init__(self, settings: Settings, launcher: Launcher) -> None:
        self.machine, self._launcher = find_machine(settings.gpus), launcher
        self.shares: Sequence[Machine] = self.machine.shares(settings.gpus_per_run)
        self._turn = Lock()

    def check(self, folder: ResultsFolder) -> None:
        """The lock has proved it."""

    def run(self, orders: Iterator[Order], signals: list[int], listener: Listener) -> None:
        with ThreadPoolExecutor(len(self.shares)) as threads:
            futures = [threads.submit(self._serve, share, orders, signals, listener) for share in self.shares]
        errors = [error for future in futures if (error := future.exception())]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, Interrupted))

    def _serve(self, share: Machine, orders: Iterator[Order], signals: list[int], listener: Listener) -> None:
        try:
            while order := self._in_turn(next, orders, None):
                if signals:
                    raise Interrupted(signals[0])
                job = replace(order.job, machine=share)
                tick = partial(self._in_turn, listener.tick, job)
                row = Supervisor(replace(order, job=job), self._launcher, signals, tick).supervise()
                self._in_turn(listener.ended, job, row)
        except Exception:
            # The other runs stop as they would at a signal.
            signals += [signal.SIGTERM] * (not signals)
            raise

    def _in_turn(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self._turn:
            return function(*arguments)
