"""Fits a linear head in closed form, with its penalty chosen by leave-one-out error."""

import numpy as np
from numpy.typing import NDArray

from nas1d.bench.data.arrays import Floats, Targets
from nas1d.bench.tasks.base import Task

Reals = NDArray[np.float64]

_PENALTIES = np.logspace(-4, 1.5, 12)  # for each feature


def fit_head(
    features: Floats, y: Targets, task: Task, outputs: int, side_features: int = 0
) -> tuple[Reals, Reals, float]:
    """Return the kernel and the bias that give the task's logits, and the leave-one-out loss.

    The last `side_features` columns together weigh as much as all the others, among which they would be lost.
    """
    mean, deviation = features.mean(axis=0, dtype=np.float64), features.std(axis=0, dtype=np.float64)
    count = features.shape[1] - side_features
    # A feature that barely varies would be blown up into noise.
    deviation[:count] += 0.05 * deviation[:count].mean() + 1e-12
    deviation[count:] = np.sqrt(side_features / count)  # they are standardised already
    x = (features - mean) / deviation
    targets = task.ridge_targets(y, outputs)
    level = targets.mean(axis=0)
    kernel, held_out = _ridge(x, targets - level)
    gain, loss = task.ridge_gain(held_out + level, targets)
    kernel /= deviation[:, None]
    return gain * kernel, gain * (level - mean @ kernel), loss


def _ridge(x: Reals, targets: Reals) -> tuple[Reals, Reals]:
    """Return the kernel for centred rows and targets, and each row's prediction by a fit without that row."""
    rows, features = x.shape
    values, vectors = np.linalg.eigh(x @ x.T if rows <= features else x.T @ x)
    used = values > 1e-10 * max(values[-1], 1e-30)
    values, vectors = values[used], vectors[:, used]
    if rows > features:
        vectors = x @ (vectors / np.sqrt(values))
    projected, squares = vectors.T @ targets, np.square(vectors)

    def errors(penalty: float) -> Reals:
        shrinkage = values / (values + penalty)
        return np.asarray(
            (targets - vectors @ (shrinkage[:, None] * projected))
            / (1 - 1 / rows - squares @ shrinkage + 1e-12)[:, None]
        )

    penalty = min(_PENALTIES * features, key=lambda penalty: float(np.square(errors(penalty)).sum()))
    return x.T @ (vectors @ (projected / (values + penalty)[:, None])), targets - errors(penalty)
