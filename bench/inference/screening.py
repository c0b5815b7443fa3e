"""Finds the rows, records or subjects that are too unlike a model's training rows to be scored."""

from dataclasses import dataclass

import numpy as np

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.units import Units
from nas1d.bench.inference.usual_rows import OTHER_LEVEL, OTHER_SCALE
from nas1d.strategies.core.errors import InputError

_REMEDIES = {
    OTHER_SCALE: "Convert it to the unit that the model was trained on (microvolts for millivolts?)",
    OTHER_LEVEL: "Subtract its offset, such as a converter's zero, as was done for the training rows",
}


@dataclass(frozen=True)
class Screening:
    """Says what is wrong with each unit of some input, and which rows count in the units' predictions."""

    reasons: Texts  # why a unit gets no prediction; mostly empty
    doubts: Texts  # the same at a tolerance that only most units together must meet
    counted: Indices  # rows, unit by unit. A unit that gets a prediction leaves its odd rows out
    units: Units  # of the counted rows

    @classmethod
    def of(cls, row_reasons: Texts, row_doubts: Texts, units: Units) -> "Screening":
        """Screen the units, given what is wrong with each row. A unit has the fault of more than half of its rows."""
        reasons = _of_most_rows(row_reasons, units)
        counted = np.flatnonzero((row_reasons == "") | (reasons != "")[units.of_row])
        counted = counted[np.argsort(units.of_row[counted], kind="stable")]
        doubts = _of_most_rows(row_doubts, units)
        return cls(reasons=reasons, doubts=doubts, counted=counted, units=Units.of(units.of_row[counted]))


def refuse_unconverted(doubts: Texts) -> None:
    """Refuse input of which most is on another scale or at another level, since then all of it is."""
    off = [doubt for doubt in doubts.tolist() if kind_of(doubt) in _REMEDIES]
    if 2 * len(off) > len(doubts):
        raise InputError(f"it is {off[0]}. {_REMEDIES[kind_of(off[0])]}")


def kind_of(reason: str) -> str:
    """Return a reason without its particulars."""
    return reason.partition(":")[0]


def _of_most_rows(row_reasons: Texts, units: Units) -> Texts:
    """Return each unit's first reason if over half of its rows have one, and otherwise an empty text."""
    odd = np.flatnonzero(row_reasons != "")
    owners, firsts, counts = np.unique(units.of_row[odd], return_index=True, return_counts=True)
    reasons = np.full(len(units.firsts), "", row_reasons.dtype)
    reasons[owners] = np.where(2 * counts > units.sizes[owners], row_reasons[odd[firsts]], "")
    return reasons
