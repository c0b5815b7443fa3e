"""Runs a study: checks everything, takes the folder's lock, and supervises the runs that are missing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from nas1d.bench.data.dataset import Dataset
from nas1d.bench.data.search_rows import SearchRows
from nas1d.bench.data.splits import Split, make_split, split_seed, split_unit
from nas1d.bench.metrics import metric_for
from nas1d.bench.results.data_tables import keep_samples, keep_split
from nas1d.bench.results.files import write_json
from nas1d.bench.results.folder import ResultsFolder, plan_runs
from nas1d.bench.results.tables import Table
from nas1d.harness.devices import Machine, find_machine
from nas1d.harness.errors import HaltError, Interrupted
from nas1d.harness.job import Job
from nas1d.harness.launcher import Launcher
from nas1d.harness.settings import Settings
from nas1d.harness.signals import signals_noted
from nas1d.harness.study import (
    Study,
    check_same_study,
    existing_study,
    new_study,
    study_lock,
    with_strategies,
    write_study,
)
from nas1d.harness.supervisor import Supervisor
from nas1d.harness.terminal import detach
from nas1d.strategies.context import Caps
from nas1d.strategies.errors import InputError
from nas1d.tui.introduction import describe_data
from nas1d.tui.progress import Progress
from nas1d.tui.text import clock, counted, say


@dataclass(frozen=True)
class Call:
    """How the command was given."""

    arguments: Sequence[str]
    behind_tui: bool
    started: float | None = None  # on the monotonic clock, if its one run's time counts from then


def results_folder(out: Path | None, datasets: Sequence[Dataset], kind: str) -> ResultsFolder:
    if out and not str(out).isprintable():
        raise InputError(f"--out {out}: the name must be printable text")
    return ResultsFolder(out or Path("results", "-".join([*(dataset.name for dataset in datasets[:3]), kind])))


def run_study(
    datasets: list[Dataset], folder: ResultsFolder, settings: Settings, launcher: Launcher, call: Call
) -> bool:
    """Whether no run of this command's plan failed or was killed."""
    if settings.metric and all(metric_for(settings.metric, not one.classes) != settings.metric for one in datasets):
        task = "classes" if datasets[0].classes else "quantities"
        raise InputError(f"--metric {settings.metric} does not suit labels that are {task}; see --task")
    coordinator = _Coordinator(folder, settings, datasets, find_machine(settings.gpus), launcher)
    with study_lock(folder):
        return coordinator.run(call)


class _Coordinator:
    def __init__(
        self, folder: ResultsFolder, settings: Settings, datasets: list[Dataset], machine: Machine, launcher: Launcher
    ) -> None:
        """Checks all that can be wrong, and writes nothing."""
        self._folder, self._settings, self._machine, self._launcher = (folder, settings, machine, launcher)
        self._found = study = existing_study(folder)
        if study:
            check_same_study(study, folder, settings, datasets)
            # A file that was renamed is the same data.
            names = {entry["fingerprint"]: entry["name"] for entry in study["datasets"]}
            datasets = [replace(dataset, name=names[dataset.fingerprint]) for dataset in datasets]
        self._datasets = {dataset.name: dataset for dataset in datasets}
        self._split_by = {dataset.name: split_unit(dataset, settings.split) for dataset in datasets}
        self._first_splits = {dataset.name: self._make_split(dataset, 0) for dataset in datasets}
        memory = settings.max_memory or machine.memory_cap(settings.trainers)
        self._caps = Caps(**study["caps"]) if study else Caps(settings.max_parameters, settings.max_macs, memory)
        self._digests = self._check_strategies()
        study = study or new_study(folder, settings, datasets, self._split_by, self._caps, machine)
        self._study: Study = with_strategies(study, folder, settings, self._digests)

    def run(self, call: Call) -> bool:
        folder, settings = self._folder, self._settings
        if existing_study(folder) != self._found:
            raise InputError(f"the study in {folder.path} changed while this command started; give it again")
        write_study(folder, self._study)
        write_json(folder.command, {"folder": str(Path.cwd()), "arguments": call.arguments})
        specs = {spec.label: spec for spec in settings.strategies}
        plan = plan_runs(self._datasets, dict.fromkeys(specs, settings.repeats))
        ended = {run["run_id"]: run for run in Table(folder, "runs").read().iter_rows(named=True)}
        missing = [key for key in plan if key.run_id not in ended]
        self._introduce(len(plan), len(plan) - len(missing))
        if call.behind_tui:
            detach(folder)
        progress = Progress(plan, list(ended.values()), asdict(settings))
        with signals_noted() as signals:
            for key in missing:
                if signals:
                    raise Interrupted(signals[0])
                dataset = self._datasets[key.dataset]
                job = Job(
                    key,
                    folder,
                    settings,
                    specs[key.strategy],
                    self._digests[key.strategy],
                    dataset.shape,
                    self._caps,
                    self._machine,
                )
                split = self._kept_split(dataset, key.repeat)
                supervisor = Supervisor(
                    job,
                    dataset,
                    split,
                    self._split_by[key.dataset],
                    self._launcher,
                    signals,
                    partial(progress.tick, key, job.metric),
                    call.started,
                )
                ended[key.run_id] = supervisor.supervise()
                progress.ended(key, ended[key.run_id])
                if supervisor.only_crashed:
                    raise HaltError(f"every trial of {key.run_id} crashed, as later runs would; see {job.folder.log}")
        return all(ended[key.run_id]["status"] in ("completed", "stopped_at_budget") for key in plan)

    def _make_split(self, dataset: Dataset, repeat: int) -> Split:
        return make_split(
            dataset, self._split_by[dataset.name], split_seed(self._settings.split_seed, repeat), self._settings.holdout
        )

    def _kept_split(self, dataset: Dataset, repeat: int) -> Split:
        own = repeat if self._settings.resample else None
        return keep_split(
            self._folder, dataset, own, self._make_split(dataset, own) if own else self._first_splits[dataset.name]
        )

    def _check_strategies(self) -> dict[str, str | None]:
        data = {
            name: (dataset.shape, SearchRows.of(dataset, self._first_splits[name]).validation_labels())
            for name, dataset in self._datasets.items()
        }
        check = partial(self._launcher.call, "nas1d.harness.preflight:check_set_up")
        return {
            spec.label: check(spec, self._settings, self._caps, data)["source_digest"]
            for spec in self._settings.strategies
        }

    def _introduce(self, planned: int, ended: int) -> None:
        settings = self._settings
        for name, dataset in self._datasets.items():
            split = self._kept_split(dataset, 0)
            keep_samples(self._folder, dataset, split)
            say("\n".join(describe_data(dataset, split, self._split_by[name], settings.holdout)))
        say(
            f"{counted(planned, 'run')} of {settings.trials or 'unlimited'} trials, "
            f"up to {counted(settings.epochs, 'epoch')} each, "
            f"in {'a narrowed' if settings.choices else 'the whole'} {settings.space} space; "
            f"budget {clock(settings.budget)}, limit {clock(settings.limit)}"
        )
        trainers = counted(len(self._machine.seats(settings.trainers, settings.trials)), "trainer")
        say(f"{trainers} on {self._machine}{'' if self._machine.gpus else ', no GPU'}; results in {self._folder.path}")
        if ended:
            say(f"Resuming: {ended} of {counted(planned, 'run')} had ended")
