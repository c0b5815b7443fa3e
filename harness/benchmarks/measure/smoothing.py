"""Compares costs for a change of label in `annotate`, on recordings whose episodes are known.

python -m nas1d.harness.benchmarks.measure.smoothing SEARCH FOLDER

SEARCH is the folder of `search cinc2017`, and FOLDER holds its records. The search's validation records are spliced
into episodes of one to eight records of a class. The second table is for made-up answers with short episodes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax

from nas1d.bench.annotation.framing import Framing
from nas1d.bench.annotation.reading.chunks import Chunk
from nas1d.bench.annotation.reading.pieces import Run
from nas1d.bench.annotation.scoring import ChunkScorer
from nas1d.bench.annotation.smoothing import smooth_labels
from nas1d.bench.data.arrays import Floats, Indices
from nas1d.bench.data.ecg.entries import RecordEntry
from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.loading import load_dataset
from nas1d.bench.data.reading import ReadOptions
from nas1d.harness.api import Model, load_results
from nas1d.tui.common.text import table

_COSTS = (0.0, 0.5, 1.0, 1.25, 1.5, 2.0, 3.0, 5.0)
_RECORDS_IN_EPISODE = (1, 2, 4, 8)
_MADE_UP_CLASSES, _MADE_UP_EPISODES = 4, 2000
_ROWS_IN_EPISODE = (3, 6, 12, 24, 48)
_SEPARATION = 2.5  # of the true class's mean score from the others', in deviations


def spliced(search: Path, folder: Path, rng: np.random.Generator) -> tuple[Floats, Indices]:
    """Return the validation records end to end, and each sample's class."""
    dataset = load_dataset("cinc2017", ReadOptions(local_copy=folder))
    rows = load_results(search).splits.filter(pl.col("split") == "validation")["row"].to_numpy()
    episodes = []
    for label in np.unique(dataset.y[rows]):
        members = rng.permutation(rows[dataset.y[rows] == label])
        ends = np.cumsum(rng.choice(_RECORDS_IN_EPISODE, len(members)))
        episodes += np.split(members, ends[ends < len(members)])
    order = np.concatenate([episodes[number] for number in rng.permutation(len(episodes))])
    samples = np.concatenate([dataset.inputs.row(row) for row in order])
    return samples, np.repeat(dataset.y[order], dataset.inputs.lengths[order])


def made_up(rng: np.random.Generator) -> tuple[Floats, Indices]:
    """Return the probabilities of windows that overlap by half, and so share their errors, and their true classes."""
    labels = np.cumsum(rng.integers(1, _MADE_UP_CLASSES, _MADE_UP_EPISODES)) % _MADE_UP_CLASSES
    truth = np.repeat(labels, rng.choice(_ROWS_IN_EPISODE, _MADE_UP_EPISODES))
    halves = rng.normal(size=(len(truth) + 1, _MADE_UP_CLASSES))
    scores = _SEPARATION * np.eye(_MADE_UP_CLASSES)[truth] + (halves[1:] + halves[:-1]) / np.sqrt(2)
    return softmax(_SEPARATION * scores, axis=1), truth


def compare(probabilities: Floats, weight: float, truth: Indices, thresholds: Sequence[float] | None) -> str:
    """Return a table of each cost's F1 by time for each class, and its number of episodes over the true number."""
    classes = probabilities.shape[1]
    rows = [["cost", "accuracy", *(f"F1 of class {label}" for label in range(classes)), "episodes"]]
    for cost in _COSTS:
        marked = smooth_labels(probabilities, np.full(len(truth), weight), thresholds, False, cost)
        actual = truth[:, None] == np.arange(classes)
        f1 = 2 * (marked & actual).sum(axis=0) / (marked.sum(axis=0) + actual.sum(axis=0))
        labels = marked.argmax(axis=1)
        episodes = np.count_nonzero(np.diff(labels)) / np.count_nonzero(np.diff(truth))
        rows.append([f"{cost:g}", *(f"{value:.3f}" for value in (np.mean(labels == truth), *f1, episodes))])
    return table(rows)


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("search", type=Path)
    parser.add_argument("folder", type=Path)
    parsed, rng = parser.parse_args(), np.random.default_rng(0)
    model = Model(parsed.search)
    framing = Framing.of(model, LeadMap())
    samples, labels = spliced(parsed.search, parsed.folder, rng)
    whole = Chunk(RecordEntry("spliced", parsed.folder), 0, np.inf, read=(0, np.inf))
    scores = ChunkScorer(model, framing).score(whole, Run(0, samples, None))
    truth = labels[(scores.seconds * framing.config.rate).astype(int)]
    weight = float(np.median(np.diff(scores.seconds))) / framing.evidence_seconds
    print(f"Spliced records of the classes {', '.join(model.classes)}")
    print(compare(scores.probabilities, weight, truth, model.thresholds))
    probabilities, truth = made_up(rng)
    print(f"\nMade-up answers\n{compare(probabilities, 0.5, truth, None)}")


if __name__ == "__main__":
    main()
