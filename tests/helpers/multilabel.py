"""Made-up rows that have several labels each."""

import numpy as np

NAMES = ["slow", "LAO/LAE", "fast, old", "once"]


def tones(rows=400, seed=0):
    """Return noise with a tone for each of a row's labels. Only the first row has the last label."""
    rng = np.random.default_rng(seed)
    y = (rng.random((rows, 4)) < [0.4, 0.3, 0.2, 0]).astype(int)
    y[0, 3] = 1
    x = rng.normal(size=(rows, 48)) + y @ np.sin(np.outer([0.2, 0.6, 1.2, 2], np.arange(48)))
    return {"x": x, "y": y, "classes": np.array(NAMES), "groups": np.arange(rows) // 2}


def as_cells(y, names=NAMES):
    return np.array([";".join(np.array(names)[row > 0]) for row in y])
