"""The `evaluate` command tests a saved model on other labelled data."""

import argparse
from dataclasses import replace

from nas1d.harness.cli import arguments
from nas1d.harness.cli.model_input import add_model_input_flags, read_options
from nas1d.harness.cli.selection import add_selection_flags, record_selection
from nas1d.harness.config import parsers
from nas1d.tui.common.text import printable


def add_parser(subparsers: arguments.Subparsers) -> None:
    """Add the command and its arguments."""
    description = "Test a saved model on other labelled data, by subgroup too."
    parser = arguments.add_command(subparsers, "evaluate", execute, description)
    arguments.add_model_argument(parser)
    parser.add_argument("data", metavar="DATA", help=f"a folder of records, {arguments.DATA_HELP}")
    parser.add_argument(
        "--out", type=parsers.path, metavar="DIR", help="where to write a page with plots, tables and each prediction"
    )
    arguments.add_setting_flags(parser, ["unit"])
    arguments.add_data_location_flags(parser)
    add_selection_flags(parser)
    add_model_input_flags(parser)


def execute(parsed: argparse.Namespace) -> int:
    """Print the model's metrics on the data."""
    settings = arguments.settings_from_flags(parsed)
    selection = record_selection(parsed, settings)
    reading = replace(
        settings.read_options(parsed.test, parsed.local_copy), positive=selection.positive, by=selection.by
    )
    from nas1d.harness.workflows.evaluate import evaluate

    text = evaluate(
        folder=parsed.model,
        source=parsed.data,
        reading=read_options(parsed, reading),
        selection=selection,
        table=parsed.labels,
        record=parsed.record,
        out=parsed.out,
    )
    print(printable(text))
    return 0
