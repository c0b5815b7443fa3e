"""Checks that new data suits a saved model, and groups its rows into the units that are scored."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from nas1d.bench.data.arrays import Indices, Texts
from nas1d.bench.data.ecg.config import PreprocessingConfig
from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.inputs import Inputs
from nas1d.bench.data.labels.targets import record_keys, subject_keys
from nas1d.bench.data.readers.rates import rates_differ
from nas1d.bench.data.reading import RawRows
from nas1d.bench.data.units import Units, unit_keys
from nas1d.bench.inference.model import Model
from nas1d.bench.inference.screening import Screening
from nas1d.strategies.core.errors import InputError

_MIN_LENGTH_SHARE = 0.99  # of the shortest training record's length


@dataclass(frozen=True)
class ModelInputs:
    """Holds rows that suit a model, with their keys and their screening."""

    x: Inputs
    records: Texts | None
    groups: Texts | None
    unit: str
    units: Units
    screening: Screening

    @property
    def scored_units(self) -> Indices:
        """Return the numbers of the units that get a prediction."""
        return np.flatnonzero(self.screening.reasons == "")


def preprocessing_for_records(model: Model) -> PreprocessingConfig:
    """Return how to cut raw records for a model. One longer than it can take is cut into rows of its length."""
    recipe = model.recipe
    if recipe is None:
        raise InputError(
            "the model has no recipe for cutting raw records into rows, because its training data did not come from "
            "prepare or an earlier release trained it. Give it rows that were made as its training rows were"
        )
    if recipe.row_length:
        return recipe
    if model.any_length:
        return replace(recipe, padded_from=model.min_length)
    min_length = ceil(_MIN_LENGTH_SHARE * model.description["shortest"])
    return replace(recipe, window=model.length / recipe.rate, padded_from=min_length)


def with_model_leads(model: Model, rows: RawRows, lead_map: LeadMap) -> RawRows:
    """Return the rows with the model's names for the leads that are paired with its own."""
    if not lead_map.pairs:
        return rows
    names, recipe = model.recipe.leads if model.recipe else model.metadata.channel_names, rows.preparation.recipe
    if not recipe:
        return replace(rows, channels=lead_map.model_names(rows.channels, names))
    recipe = replace(recipe, leads=lead_map.model_names(recipe.leads, names))
    return replace(rows, channels=recipe.channels, preparation=replace(rows.preparation, recipe=recipe))


def validate_inputs(
    model: Model, rows: RawRows, asked_unit: str | None, applied: PreprocessingConfig | None = None
) -> ModelInputs:
    """Check the rows against the model, and screen them.

    `applied` is the preprocessing config that the rows must have, if it is not the model's own.
    """
    wanted, actual = applied or model.recipe, rows.preparation.recipe
    differences = wanted.differences(actual) if wanted and actual else []
    unlike = [f"{name}: {actual_value}, not {wanted_value}" for name, wanted_value, actual_value in differences]
    if unlike:
        raise InputError(
            f"it was prepared by another recipe than the model's ({'; '.join(unlike)}). "
            "Give the folder of raw records instead, or prepare it again"
        )
    model_rate = model.recipe.rate if model.recipe else model.metadata.rate
    if rates_differ(rows.rate, model_rate):
        raise InputError(
            f"it is sampled at {rows.rate:g} Hz, and the model was trained at {model_rate:g} Hz; resample it"
        )
    x = model.conform_rows(rows.x, rows.channels, rows.features, rows.feature_names)
    records = None if rows.records is None else record_keys(rows.records, len(x))
    groups = None if rows.groups is None else subject_keys(rows.groups, len(x))
    unit = asked_unit or _usual_unit(model, records, groups)
    units = Units.of(unit_keys(unit, len(x), records, groups))
    if groups is not None and units.disagree(groups).any():
        assert records is not None
        shared = records[units.disagree(groups).argmax()]
        raise InputError(f"several subjects have a record {str(shared)!r}; give each its own key")
    return ModelInputs(
        x=x, records=records, groups=groups, unit=unit, units=units, screening=model.screen_or_refuse(x, units)
    )


def _usual_unit(model: Model, records: Texts | None, groups: Texts | None) -> str:
    """Return the model's own unit, or the next smaller one that the rows name."""
    if model.unit == "subject" and groups is not None:
        return "subject"
    if model.unit != "row" and records is not None:
        return "record"
    return "row"
