"""The finisher process: saves a run's final model and scores it. No other process predicts test rows."""

import os
from typing import Any

import keras
import numpy as np

from nas1d.bench.data.dataset import PARTS, Dataset
from nas1d.bench.data.search_rows import Scaling, SearchRows
from nas1d.bench.data.splits import Split
from nas1d.bench.metrics import METRICS, decide
from nas1d.bench.results.data_tables import keep_predictions
from nas1d.bench.results.files import sync, write_json
from nas1d.bench.results.folder import FORMAT_VERSION
from nas1d.bench.training.checkpoint import Checkpoint
from nas1d.bench.training.model import average_models, batch_rows, build_model, predict, set_weights
from nas1d.bench.training.weights import stock_arrays
from nas1d.harness.devices import Seat
from nas1d.harness.job import Job
from nas1d.harness.trainer import take_seat
from nas1d.strategies.search import Trial


def finish(job: Job, dataset: Dataset, split: Split, split_by: str, final: list[Trial], scored: bool) -> dict[str, Any]:
    """Write the model folder and return its description. A run that may still resume is not `scored`."""
    take_seat(Seat(job.seats[0].device, job.machine.cores))
    folder = job.results.model(job.key.run_id)
    folder.mkdir(parents=True, exist_ok=True)
    draft = job.folder.scratch / f"{os.getpid()}.keras"
    rows = SearchRows.of(dataset, split)
    _assemble(job, rows, final).save(draft)
    sync(draft)
    # Scores come from the file, so that they are the scores of what the user gets.
    model = keras.saving.load_model(draft)
    raw = Scaling.fit(rows.x, rows.fold(final[0].fold)[0]).inverse()
    batch_size = batch_rows([job.blueprint(trial.config) for trial in final])
    description = {
        "format_version": FORMAT_VERSION,
        "run_id": job.key.run_id,
        "dataset": dataset.name,
        "fingerprint": dataset.fingerprint,
        "synthetic": dataset.synthetic,
        "split_by": split_by,
        "classes": dataset.classes,
        "input_shape": dataset.x.shape[1:],
        "channel_names": dataset.channels,
        "unequal_lengths": dataset.unequal_lengths,
        "input_mean": raw.offset.tolist(),
        "input_deviation": raw.scale.tolist(),
        "batch_rows": batch_size,
        "space": job.settings.space,
        "parameters": model.count_params(),
        "trials": [{"trial": trial.number, "fold": trial.fold, "config": trial.config} for trial in final],
        "metric": job.metric,
        "scores": dict.fromkeys(PARTS) | (_score(job, model, dataset, split, final, batch_size) if scored else {}),
    }
    draft.replace(folder / "model.keras")
    write_json(folder / "model.json", description, job.results.staging)
    return description


def _assemble(job: Job, rows: SearchRows, final: list[Trial]) -> Any:
    models = []
    for trial in final:
        blueprint = job.blueprint(trial.config)
        train = rows.fold(trial.fold)[0]
        models.append(build_model(blueprint, Scaling.fit(rows.x, train), rows.target_scaling(train)))
        set_weights(
            models[-1], stock_arrays(blueprint, Checkpoint.load(job.folder.checkpoint(trial.number)).best.weights)
        )
    return average_models(models)


def _score(
    job: Job, model: Any, dataset: Dataset, split: Split, final: list[Trial], batch_size: int
) -> dict[str, float]:
    # A model from another fold, or a refit, has trained on validation rows.
    fair = PARTS if all(trial.fold is None for trial in final) else ("train", "test")
    parts = tuple(part for part in fair if part in split.parts)
    rows = {part: split.rows(part) for part in parts}
    outputs = {part: predict(model, dataset.x, rows[part], batch_size) for part in parts}
    if held_out := parts[1:]:
        which = np.concatenate([rows[part] for part in held_out])
        answers = np.concatenate([outputs[part] for part in held_out])
        keep_predictions(job.results, job.key.run_id, dataset, split, which, answers)
    metric = METRICS[job.metric]
    return {part: metric(dataset.y[rows[part]], decide(outputs[part])) for part in parts}
