"""Holds what the user says about record files that do not describe their own signals."""

from dataclasses import dataclass

UNKNOWN_UNIT = "unknown units"


@dataclass(frozen=True)
class FileDefaults:
    """Gives the rate, the unit and the leads' names of text, MATLAB and HDF5 records that state none."""

    rate: float | None = None
    unit: str = ""
    leads: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        """Return whether the user gave any of them."""
        return bool(self.rate or self.unit or self.leads)
