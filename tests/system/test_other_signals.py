"""Follows "Other signals" on a small made-up copy of its data."""

import re

import numpy as np
import polars as pl
from guides import follow_guide

RATE, STRETCH = 50, 500
NEW = (2, 4, 9, 10, 12, 13, 18, 20, 24)
ACTIVITIES = {1: "walking", 5: "standing", 6: "lying"}


def write_session(folder, person):
    """Write a person's two sensors, and return the activities in their order. Only the gyroscope shows walking."""
    rng = np.random.default_rng(person)
    order = rng.permutation(list(ACTIVITIES))
    activities = np.repeat(order, STRETCH)
    x = rng.normal(0, 0.05, (len(activities), 6))
    x[:, 0] += activities != 6
    x[:, 1] += activities == 6
    x[:, 4] += (activities == 1) * np.sin(np.arange(len(x)) * rng.uniform(0.2, 0.3))
    for sensor, columns in (("acc", x[:, :3]), ("gyro", x[:, 3:])):
        np.savetxt(folder / f"{sensor}_exp{person:02}_user{person:02}.txt", columns, fmt="%.4f")
    return order


def test_raw_sensor_files_become_the_timelines_of_new_people(tmp_path):
    (tmp_path / "RawData").mkdir()
    orders = {person: write_session(tmp_path / "RawData", person) for person in (*NEW, 1, 3, 5, 6, 7, 8, 11, 14)}
    lines = [
        f"{person} {person} {activity} {place * STRETCH + 1} {(place + 1) * STRETCH}\n"
        for person, order in orders.items()
        for place, activity in enumerate(order)
    ]
    (tmp_path / "RawData/labels.txt").write_text("".join(lines))
    # A search is a study of one run. Ending it by its trials, and not by the clock, lets a busy machine pass too.
    one_trial = {
        "nas1d-bench search": "nas1d-bench run --space modern --strategies frugal --repeats 1 --trials 1",
        "--budget 5m": "--epochs 20 --gpus none",
        "results/motion/model": "results/motion/models/motion.frugal.0",
    }
    printed = follow_guide("other-signals.md", tmp_path, one_trial)

    episodes = pl.read_csv(tmp_path / "timelines/episodes.csv")
    for person in NEW:
        found = episodes.filter(record=f"exp{person:02}_user{person:02}").sort("start_s")
        assert found["label"].to_list() == [ACTIVITIES[activity] for activity in orders[person]]
        np.testing.assert_allclose(found["start_s"], np.arange(3) * STRETCH / RATE, atol=1.5)
    page = re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]*>", " ", (tmp_path / "timelines/index.html").read_text())
    assert re.findall(r"(?i)(?<!--file-)\b(?:ecg|qrs|leads?|beats?|patients?)\b", f"{printed} {page}") == []
