"""A results folder, read as polars frames."""

import os
import warnings
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from nas1d.bench.results.folder import ResultsFolder, RunKey, plan_runs
from nas1d.bench.results.schemas import SCHEMAS, UNIT_COLUMNS
from nas1d.bench.results.tables import EMPTY_PART, Table, split_part
from nas1d.strategies.errors import InputError
from nas1d.strategies.spaces import SPACES
from nas1d.strategies.spaces.blueprint import Blueprint, Shape
from nas1d.strategies.spaces.space import Config


class Results:
    """Each table is an attribute, which is read on first use and then stays as it was. `study` is study.json."""

    def __init__(self, path: Path, warn: bool = False) -> None:
        if not ResultsFolder(path).study.is_file():
            raise InputError(f"{path} is not a results folder: it has no study.json")
        self.study = ResultsFolder(path).read_study()
        self.folder = ResultsFolder(path, of_search=self.study["command"] == "search")
        self.datasets: dict[str, dict[str, Any]] = {entry["name"]: entry for entry in self.study["datasets"]}
        self.repeats: dict[str, int] = {entry["label"]: entry["repeats"] for entry in self.study["strategies"]}
        self.damaged: set[Path] = set()  # the files that have been passed over so far
        self._warn = warn
        self._parts: dict[str, dict[str, list[str]]] = {}
        self._sizes: dict[str, dict[str | int, int]] = {}

    def __getattr__(self, name: str) -> pl.DataFrame:
        if name not in SCHEMAS:
            raise AttributeError(f"there is no table {name!r}; the tables are {', '.join(SCHEMAS)}")
        # Every run's statistics rest on the split.
        frame = Table(self.folder, name).read(damaged=None if name == "splits" else self._pass_over)
        setattr(self, name, frame := frame.rechunk())
        return frame

    def __dir__(self) -> list[str]:
        return [*SCHEMAS, *super().__dir__()]

    @cached_property
    def plan(self) -> list[RunKey]:
        return plan_runs(self.datasets, self.repeats)

    def of_run(self, name: str, run_id: str, fresh: bool = False) -> pl.DataFrame:
        """One run's rows of a table, without reading the others'. The files are listed once, unless `fresh`."""
        if name in vars(self):
            whole: pl.DataFrame = getattr(self, name)
            return whole.filter(run_id=run_id)
        table = Table(self.folder, name)
        if fresh or name not in self._parts:
            parts = defaultdict(list)
            for part in table.parts():
                parts[".".join(part.split(".")[:3])].append(part)
            self._parts[name] = parts
        return table.read(*self._parts[name].get(run_id, [EMPTY_PART]), damaged=self._pass_over)

    def sizes(self, key: RunKey) -> dict[str | int, int]:
        """The units in each part and each fold of a run that has begun. Empty while its split cannot be read."""
        part = split_part(key.dataset, key.repeat if self.study["settings"]["resample"] else None)
        if part not in self._sizes:
            try:
                rows = Table(self.folder, "splits").read(part)
            except InputError:  # the statistics name it
                return {}
            units = pl.col(UNIT_COLUMNS[self.datasets[key.dataset]["unit"]]).n_unique()
            self._sizes[part] = dict(row for by in ("split", "fold") for row in rows.group_by(by).agg(units).rows())
        return self._sizes[part]

    def model(self, run_id: str) -> dict[str, Any]:
        return self.folder.read_model(run_id, self._pass_over)

    def _pass_over(self, file: Path) -> None:
        self.damaged.add(file)
        if self._warn:
            warnings.warn(f"{file} is damaged, and its rows are left out", stacklevel=2)

    def blueprint(self, dataset: str, config: Config) -> Blueprint:
        about = self.datasets[dataset]
        shape = Shape(about["length"], about["channels"], len(about["classes"]) or 1)
        return SPACES[self.study["settings"]["space"]].blueprint(config, shape)


def load_results(folder: str | os.PathLike[str]) -> Results:
    """The tables of a study, live or finished: `.runs`, `.trials`, `.epochs`, `.telemetry` and so on."""
    return Results(Path(folder).expanduser(), warn=True)
