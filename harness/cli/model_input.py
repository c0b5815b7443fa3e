"""The flags that fit new data to a saved model. `predict`, `evaluate` and `annotate` share them."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from nas1d.bench.data.ecg.lead_map import LeadMap
from nas1d.bench.data.reading import ReadOptions
from nas1d.harness.cli.file_flags import add_file_flags, file_defaults
from nas1d.harness.config import parsers
from nas1d.strategies.core.errors import InputError

if TYPE_CHECKING:
    from nas1d.harness.workflows.model_records import FeatureTable


def add_model_input_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_options` reads."""
    parser.add_argument(
        "--lead-map",
        type=parsers.as_argument(LeadMap.parse),
        default=LeadMap(),
        metavar="A=B,C=D",
        help="pair leads or channels that have other names: the model's, then the record's, as in ECG=MLII",
    )
    add_file_flags(parser)


def read_options(parsed: argparse.Namespace, reading: ReadOptions) -> ReadOptions:
    """Return the options with what the flags say about the leads and the files."""
    return replace(reading, lead_map=parsed.lead_map, file_defaults=file_defaults(parsed))


def add_feature_table_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `feature_table` reads."""
    parser.add_argument(
        "--labels", type=parsers.path, metavar="TABLE", help="a row for each raw record, with the model's side features"
    )
    parser.add_argument("--record", metavar="COL", help="that table's column of file names")


def feature_table(parsed: argparse.Namespace) -> "FeatureTable | None":
    """Return the table that gives the records' side features, if there is one."""
    from nas1d.harness.workflows.model_records import FeatureTable

    if parsed.record and not parsed.labels:
        raise InputError("--record names a column of the --labels table; give the table too")
    return FeatureTable(parsed.labels, parsed.record) if parsed.labels else None
