"""Copies a run's journal and telemetry into the tables, in batches, exactly once."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nas1d.bench.metrics import signed
from nas1d.bench.results.folder import ResultsFolder
from nas1d.bench.results.journal import Journal, Told
from nas1d.bench.results.tables import Rows, Table
from nas1d.strategies.spaces.blueprint import Blueprint
from nas1d.strategies.spaces.space import Config


def batch_seconds(age_s: float) -> float:
    """How late a row may be. Files are never merged, so an old run writes fewer of them."""
    return min(max(age_s / 10, 2.0), 300.0)


@dataclass(frozen=True)
class JournalRows:
    """A journal's ended trials, as the tables hold them."""

    run_id: str
    journal: Journal
    blueprint: Callable[[Config], Blueprint]
    metric: str

    def trial_row(self, event: Told) -> dict[str, Any]:
        result = event.result
        trial, suggest_s = self.journal.asked[result.trial]
        blueprint = self.blueprint(trial.config)
        return {
            "run_id": self.run_id,
            "trial": trial.number,
            "parent": trial.parent,
            "fold": trial.fold,
            "seed": trial.seed,
            "config": json.dumps(trial.config),
            "adaptive": trial.adaptive,
            "status": result.status,
            "error": result.error,
            "epochs": trial.start_epoch + len(result.curve),
            "best_epoch": result.best_epoch,
            "val_score": signed(self.metric, result.score),
            "val_loss": result.val_loss,
            "parameters": blueprint.parameters,
            "macs": blueprint.macs,
            "device": event.device,
            "elapsed_s": event.elapsed_s,
            "suggest_s": suggest_s,
            "train_s": result.seconds,
        }

    def epoch_rows(self, event: Told) -> Iterator[dict[str, Any]]:
        for epoch in event.result.curve:
            figures = epoch._replace(val_score=signed(self.metric, epoch.val_score))._asdict()
            yield {"run_id": self.run_id, "trial": event.result.trial, **figures}


class Recorder:
    """A file of trials or epochs is named for the count of ended trials that the table holds with it."""

    def __init__(self, folder: ResultsFolder, rows: JournalRows) -> None:
        self._run_id, self._rows = rows.run_id, rows
        self._tables = {name: Table(folder, name) for name in ("trials", "epochs", "telemetry")}
        self._cursors = {name: table.cursor(rows.run_id) for name, table in self._tables.items()}
        self._samples: list[dict[str, Any]] = []

    @property
    def trials_recorded(self) -> int:
        return self._cursors["trials"]

    def add_samples(self, samples: Rows) -> None:
        self._samples += ({"run_id": self._run_id, **sample} for sample in samples)

    def flush(self) -> None:
        told = self._rows.journal.told
        self._add("trials", len(told), [self._rows.trial_row(event) for event in told[self._cursors["trials"] :]])
        self._add(
            "epochs",
            len(told),
            [row for event in told[self._cursors["epochs"] :] for row in self._rows.epoch_rows(event)],
        )
        self._add("telemetry", self._cursors["telemetry"] + 1, self._samples)
        self._samples = []

    def _add(self, name: str, cursor: int, rows: Rows) -> None:
        if rows:
            self._tables[name].add(f"{self._run_id}.{cursor:06d}", rows)
            self._cursors[name] = cursor
