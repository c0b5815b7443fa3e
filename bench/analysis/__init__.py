"""Statistics over a results folder."""
