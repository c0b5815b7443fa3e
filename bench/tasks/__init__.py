"""The kinds of thing that a network can be asked to predict.

To add one, write a subclass of `Task` and list it in `TASKS`. `--task NAME` then selects it.
"""

from nas1d.bench.tasks.base import Task
from nas1d.bench.tasks.classification import Classification
from nas1d.bench.tasks.multilabel import MultiLabel
from nas1d.bench.tasks.regression import Regression
from nas1d.strategies.core.errors import InputError

__all__ = ["TASKS", "Classification", "MultiLabel", "Regression", "Task", "all_metrics", "task_named"]

TASKS: dict[str, Task] = {
    Classification.name: Classification(),
    MultiLabel.name: MultiLabel(),
    Regression.name: Regression(),
}


def task_named(name: str) -> Task:
    """Return the task with this name, which may come from a file that another release wrote."""
    if name not in TASKS:
        raise InputError(f"the task {name!r} is unknown to this release, which has {', '.join(TASKS)}; upgrade it")
    return TASKS[name]


def all_metrics() -> tuple[str, ...]:
    """Return every metric that a search can optimise for some task."""
    return tuple(dict.fromkeys(metric for task in TASKS.values() for metric in task.metrics))
