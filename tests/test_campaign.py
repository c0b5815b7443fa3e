"""The fault campaign's short form: each kind of fault once."""

from campaign.faults import FAULTS
from campaign.scenarios import exact, rough


def test_a_study_survives_each_kind_of_fault(data, tmp_path):
    struck = exact(data, tmp_path / "exact", "hyperband", seed=0) + rough(data, tmp_path / "rough", "genetic", seed=0)
    assert set(struck) == set(FAULTS)
