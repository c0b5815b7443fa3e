"""Provides the fixtures of the tests that run `prepare` on generated records, and on a local server's."""

import csv
import threading
from functools import partial
from http.server import ThreadingHTTPServer
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from mirror import Handler

from nas1d.bench.data.public import transfer


class Prepared(NamedTuple):
    """Holds what a successful `prepare` saved and printed."""

    arrays: dict
    dropped: dict  # the reason for each record that was dropped as a whole
    text: str


@pytest.fixture
def records(tmp_path):
    """Return an empty folder for the records that `prepare` reads."""
    (tmp_path / "records").mkdir()
    return tmp_path / "records"


@pytest.fixture
def prepare(command, records, tmp_path):
    """Return a function that runs `prepare`. It returns a `Prepared` or, where it is to fail, what was printed."""

    def call(*flags, labels=None, status=0):
        if labels:
            (tmp_path / "labels.csv").write_text(labels)
            flags += ("--labels", tmp_path / "labels.csv")
        text = command("prepare", records, "--out", tmp_path / "rows.npz", *flags, status=status)
        if status:
            return text
        with np.load(tmp_path / "rows.npz") as arrays, (tmp_path / "rows.dropped.csv").open() as file:
            dropped = {row["record"]: row["reason"] for row in csv.DictReader(file) if not row["rows"]}
            return Prepared(dict(arrays), dropped, text)

    return call


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Return a local server, from which every public data set is downloaded."""
    root = tmp_path / "site"
    root.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.asked, server.victim = [], ()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(transfer, "_RETRY", transfer._RETRY.new(backoff_factor=0))
        for name in ("NAS1D_PHYSIONET_URL", "NAS1D_ZENODO_URL"):
            monkeypatch.setenv(name, url)
        yield SimpleNamespace(root=root, url=url, server=server)
        server.shutdown()
