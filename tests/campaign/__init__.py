"""A seeded campaign of faults against real studies: `python tests/run_campaign.py`."""
