"""Format versions, and how the descriptions of earlier ones are brought up to date when they are read."""

from typing import Any

from nas1d.strategies.errors import InputError

PRODUCT = "nas1d-bench"
FORMAT_VERSION = 2
# Version 1 kept only the deviation of a model's inputs. Few rows span more than this many.
_DEVIATIONS_SPANNED = 20

Description = dict[str, Any]


_OF_STUDIES = {"command", "created", "settings", "caps", "strategies", "datasets", "environment"}
_OF_MODELS = {
    "run_id",
    "dataset",
    "fingerprint",
    "synthetic",
    "channel_names",
    "unequal_lengths",
    "batch_rows",
    "metric",
}


def current_study(study: Description) -> Description:
    if _version(study) == 1:
        added: Description = {"unit": "row", "positive": None, "excluded": {}}
        study = study | {"datasets": [added | entry for entry in study["datasets"]]}
    return _whole(study, _OF_STUDIES)


def current_model(model: Description) -> Description:
    if _version(model) == 1:
        spans = [[0, _DEVIATIONS_SPANNED * deviation] for deviation in model["input_deviation"]]
        model = model | dict.fromkeys(("positive", "calibration", "recipe", "label"))
        model |= {"unit": "row", "positive_codes": [], "input_spans": spans}
    return _whole(model, _OF_MODELS)


def _whole(description: Description, keys: set[str]) -> Description:
    if missing := keys - description.keys():
        raise KeyError(min(missing))
    return description | {"format_version": FORMAT_VERSION}


def _version(description: Description) -> int:
    if (version := description["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; upgrade {PRODUCT}"
        )
    return int(version)
