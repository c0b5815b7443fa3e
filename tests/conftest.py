import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from support import waves

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "waves.npz"
    np.savez(path, **waves())
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"
