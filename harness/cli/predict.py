"""The `predict` command applies a saved model to new data."""

import argparse

from nas1d.harness.cli import arguments
from nas1d.harness.cli.model_input import add_feature_table_flags, add_model_input_flags, feature_table, read_options
from nas1d.harness.config import parsers


def add_parser(subparsers: arguments.Subparsers) -> None:
    """Add the command and its arguments."""
    description = "Apply a saved model to raw records, or to rows with or without labels."
    parser = arguments.add_command(subparsers, "predict", execute, description)
    arguments.add_model_argument(parser)
    parser.add_argument("data", metavar="DATA", help=f"a folder of records, one record, {arguments.DATA_HELP}")
    parser.add_argument(
        "--out", type=parsers.path, metavar="FILE", help="a .csv or .parquet file (CSV on standard output)"
    )
    arguments.add_setting_flags(parser, ["unit", "label", "group", "ignore", "sheet"])
    arguments.add_data_location_flags(parser)
    add_feature_table_flags(parser)
    add_model_input_flags(parser)


def execute(parsed: argparse.Namespace) -> int:
    """Write the model's predictions."""
    settings = arguments.settings_from_flags(parsed)
    from nas1d.harness.workflows.predict import predict

    reading = read_options(parsed, settings.read_options(parsed.test, parsed.local_copy))
    predict(parsed.model, parsed.data, reading, parsed.out, feature_table(parsed))
    return 0
