"""nas1d-bench from Python: `search(x, y)` gives a model, and `load_results(DIR)` a study's tables.

The search runs as the command, in a process of its own. So it needs no `__main__` guard, works in a notebook, and is
not troubled by a TensorFlow that the caller has already started.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nas1d.bench.data.labels.label_lists import SEPARATOR
from nas1d.bench.data.labels.targets import MULTILABEL, checked_column
from nas1d.bench.data.readers.tabular.feature_columns import features_of_any
from nas1d.bench.data.signals import Signals
from nas1d.bench.inference.model import Model
from nas1d.bench.results.reading import load_results
from nas1d.harness import COMMAND
from nas1d.harness.config.settings import flag
from nas1d.harness.processes.fork_server import die_with_parent
from nas1d.harness.workflows.annotate import annotate
from nas1d.strategies.core.errors import InputError

__all__ = ["InputError", "Model", "annotate", "load_results", "search"]


def search(
    x: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    records: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    features: Any = None,
    feature_names: ArrayLike | None = None,
    budget: float | str | None = None,
    out: str | os.PathLike[str] | None = None,
    verbose: bool = True,
    **options: Any,
) -> Model:
    """Return the best model that `budget` allows, in seconds or as text such as "90s".

    `x` may list unequal rows. The budget is 5 minutes, unless a search in `out` resumes, which keeps its own.

    For several labels in a row, `y` is rows x labels of 0 or 1, whose columns `classes` may name, or a list of labels
    for each row.

    `features` are numbers beside each signal, with NaN for a gap: rows x k, whose columns `feature_names` may name, or
    a data frame or a dict of columns. A column of those may hold two texts, such as F and M.

    `options` are the command's flags, as in `metric="macro_f1"` or `single=True`. With no `out`, the files last as long
    as the model object does; its `save` copies them. An interrupted search gives the best model so far, if any.
    """
    if (texts := _joined_label_lists(y)) is not None:
        y, options = texts, {"task": MULTILABEL} | options
    columns = {"y": y, "groups": groups, "records": records, "classes": classes}
    if features is not None:
        values, names = features_of_any(features)
        if names and feature_names is not None:
            raise InputError("these features have names of their own; leave out feature_names")
        columns |= {"features": values, "feature_names": names or feature_names}
    arrays = {name: _plain_array(name, values) for name, values in columns.items() if values is not None}
    arrays |= Signals.of_any(x).as_arrays()
    scratch = Path(tempfile.mkdtemp(prefix="nas1d-"))
    try:
        results = Path(out or scratch / "results").expanduser().absolute()
        np.savez(scratch / "data.npz", allow_pickle=False, **arrays)
        options |= {"budget": budget if isinstance(budget, str | None) else f"{budget:f}s", "out": results}
        flags = [
            flag(name) if value is True else f"{flag(name)}={value}"
            for name, value in options.items()
            if value is not False and value is not None
        ]
        _run(scratch / "data.npz", flags, verbose, results / "model" / "model.json")
        (scratch / "data.npz").unlink()
        model = Model(results / "model")
    except BaseException:
        shutil.rmtree(scratch)
        raise
    weakref.finalize(model, shutil.rmtree, scratch, ignore_errors=True)
    if model.task.categorical and arrays["y"].dtype.kind in "biuf" and arrays["y"].ndim == 1:
        labels = np.unique(arrays["y"])
        texts = checked_column("y", labels, len(labels)).astype(str).tolist()
        if set(texts) == set(model.classes):
            model.classes = labels[list(map(texts.index, model.classes))]  # in the caller's type
    return model


def _joined_label_lists(y: Any) -> list[str] | None:
    """Return each row's labels as one text, if `y` holds a list or a set of names for each row, as pandas may."""
    rows = list(y) if isinstance(y, Iterable) and getattr(y, "ndim", 1) == 1 else []
    if not rows or not all(isinstance(row, list | tuple | set | frozenset) for row in rows):
        return None
    # Lists of one length are an array's rows: one label each, or a 0 or 1 for each label.
    sizes, has_sets = set(map(len, rows)), isinstance(rows[0], set | frozenset)
    if not has_sets and (sizes == {1} or (len(sizes) == 1 and not any(isinstance(label, str) for label in rows[0]))):
        return None
    return [SEPARATOR.join(sorted(map(str, row))) for row in rows]


def _plain_array(name: str, values: ArrayLike) -> NDArray[Any]:
    """Return an array without Python objects, which is how pandas holds text, and often numbers."""
    try:
        array = np.asarray(values)
        if array.dtype.hasobject:
            array = np.array([np.nan if value is None else value for value in array.flat]).reshape(array.shape)
    except ValueError as error:
        raise InputError(f"{name} is not one array; give it one value for each row") from error
    return array.astype(str) if array.dtype.hasobject else array


def _run(data: Path, flags: list[str], verbose: bool, description: Path) -> None:
    """Run the search command, relay its output, and raise what it reports."""
    last_lines: deque[str] = deque(maxlen=5)

    def relay(stream: IO[str]) -> None:
        for line in stream:
            last_lines.append(line)
            if verbose:
                print(line, end="", file=sys.stderr)

    parent = os.getpid()
    with subprocess.Popen(
        [*COMMAND, "search", data, *flags],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # Ctrl-C reaches it once, from here
        preexec_fn=lambda: die_with_parent(parent),
    ) as process:
        reader = threading.Thread(target=relay, args=(process.stdout,), daemon=True)
        reader.start()
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            process.wait()
            if not description.exists():
                raise
            status = 0
        finally:
            process.kill()
            reader.join()
    if status == 2:
        raise InputError("".join(last_lines).rpartition("error: ")[2].removeprefix(f"{data}: ").strip())
    if status:
        raise RuntimeError("".join(last_lines).strip())
