"""Where everything lies in a results folder."""

import json
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nas1d.bench.results.files import read_json
from nas1d.bench.results.versions import PRODUCT, current_model, current_study
from nas1d.strategies.errors import InputError, naming


@dataclass(frozen=True)
class RunKey:
    dataset: str
    strategy: str
    repeat: int

    @property
    def run_id(self) -> str:
        # Neither kind of name can hold a dot, so ids never collide.
        return f"{self.dataset}.{self.strategy}.{self.repeat}"


def plan_runs(datasets: Collection[str], repeats: Mapping[str, int]) -> list[RunKey]:
    """Repeat by repeat, so that a part of a study is a fair comparison. `repeats` is by strategy."""
    return [
        RunKey(dataset, strategy, repeat)
        for repeat in range(max(repeats.values()))
        for dataset in datasets
        for strategy, count in repeats.items()
        if repeat < count
    ]


@dataclass(frozen=True)
class RunFolder:
    """A run's working files."""

    path: Path

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def heartbeat(self) -> Path:
        return self.path / "heartbeat.json"

    @property
    def log(self) -> Path:
        return self.path / "run.log"

    @property
    def hardware(self) -> Path:
        return self.path / "hardware.json"

    @property
    def scratch(self) -> Path:
        """Deleted when the run has ended for good."""
        return self.path / "scratch"

    def checkpoint(self, trial: int) -> Path:
        return self.scratch / f"checkpoint-{trial}.npz"

    def predictions(self, trial: int) -> Path:
        return self.scratch / "predictions" / f"{trial}.npy"

    def keep_checkpoints(self, trials: set[int]) -> None:
        for path in set(self.scratch.glob("checkpoint-*.npz")) - set(map(self.checkpoint, trials)):
            path.unlink()


@dataclass(frozen=True)
class ResultsFolder:
    path: Path
    of_search: bool = False

    @property
    def study(self) -> Path:
        return self.path / "study.json"

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def lock(self) -> Path:
        return self.work / "study.lock"

    @property
    def staging(self) -> Path:
        return self.work / "staging"

    @property
    def attempts(self) -> Path:
        return self.work / "attempts"

    @property
    def models(self) -> Path:
        return self.path / ("model" if self.of_search else "models")

    @property
    def halt(self) -> Path:
        """Why the latest command could not go on."""
        return self.work / "halt.txt"

    def command(self, strategy: str) -> Path:
        """The working folder and the arguments of a command that would finish a strategy's runs."""
        return self.work / f"command-{strategy}.json"

    @property
    def log(self) -> Path:
        """What a coordinator behind the TUI would have printed."""
        return self.work / "coordinator.log"

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.work / run_id)

    def model(self, run_id: str) -> Path:
        return self.models if self.of_search else self.models / run_id

    def read_model(self, run_id: str, damaged: Callable[[Path], None] = lambda _: None) -> dict[str, Any]:
        """Its model.json. Empty if the model was deleted, or is damaged."""
        file, weights = (self.model(run_id) / name for name in ("model.json", "model.keras"))
        if not file.exists():
            return {}
        if not zipfile.is_zipfile(weights):
            damaged(weights)
            return {}
        try:
            return current_model(read_json(file, {}))
        except (KeyError, TypeError, InputError):
            damaged(file)
            return {}

    def read_study(self) -> dict[str, Any]:
        try:
            study = json.loads(self.study.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {self.study}: {error}") from error
        if not isinstance(study, dict) or study.get("product") != PRODUCT:
            raise InputError(f"{self.study} was not written by {PRODUCT}; choose another folder")
        with naming(self.study):
            try:
                return current_study(study)
            except (KeyError, TypeError) as error:
                raise InputError(f"it is damaged ({error!r})") from error
