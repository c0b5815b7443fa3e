"""The `annotate` command marks the episodes in long recordings."""

import argparse

from nas1d.harness.cli import arguments
from nas1d.harness.cli.model_input import add_feature_table_flags, add_model_input_flags, feature_table, read_options
from nas1d.harness.config import parsers
from nas1d.tui.common.text import printable


def add_parser(subparsers: arguments.Subparsers) -> None:
    """Add the command and its arguments."""
    description = "Mark when each of a saved model's labels holds in long recordings."
    parser = arguments.add_command(subparsers, "annotate", execute, description)
    arguments.add_model_argument(parser)
    parser.add_argument("records", type=parsers.path, metavar="RECORDS", help="a folder of records, or one record")
    parser.add_argument(
        "--out",
        type=parsers.path,
        required=True,
        metavar="DIR",
        help="where to write the episodes, a WFDB annotation file for each record, and a page",
    )
    add_feature_table_flags(parser)
    arguments.add_setting_flags(parser, ["sheet"])
    add_model_input_flags(parser)


def execute(parsed: argparse.Namespace) -> int:
    """Save the episodes, and print each label's burden."""
    reading = read_options(parsed, arguments.settings_from_flags(parsed).read_options(None, None))
    from nas1d.harness.workflows.annotate import annotate_command

    print(printable(annotate_command(parsed.model, parsed.records, reading, feature_table(parsed), parsed.out)))
    return 0
