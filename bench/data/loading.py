"""Turns a DATA argument into a data set."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from nas1d.bench.data import synthetic
from nas1d.bench.data.dataset import Dataset, make_dataset
from nas1d.bench.data.npz import read_npz
from nas1d.strategies.errors import InputError


def load_datasets(sources: Sequence[str]) -> list[Dataset]:
    datasets = list(map(load_dataset, sources))
    for first, second in combinations(datasets, 2):
        if first.name == second.name or first.fingerprint == second.fingerprint:
            raise InputError(f"{first.name} and {second.name} have the same name or the same content; each must differ")
    return datasets


def load_dataset(source: str) -> Dataset:
    if source == synthetic.NAME:
        return synthetic.synthetic_cohort()
    path = Path(source)
    try:
        if not path.exists():
            raise InputError(f"no such file; DATA is an .npz file or {synthetic.NAME}")
        if path.suffix.lower() != ".npz":
            raise InputError("only .npz files can be read; make one with numpy.savez(file, x=signals, y=labels)")
        # The name goes into file names, and pandas passes over files that start with an underscore.
        name = re.sub(r"[^\w-]+", "-", path.stem).strip("_-")[:40] or "data"
        arrays, unused = read_npz(path)
        return replace(make_dataset(name, **arrays, synthetic=False), unused=unused)
    except (InputError, OSError) as error:
        raise InputError(f"{source}: {error}") from error
