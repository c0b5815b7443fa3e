"""The flags that describe record files which do not state their own rate, unit or leads."""

import argparse

from nas1d.bench.data.ecg.formats.file_defaults import FileDefaults
from nas1d.harness.config import parsers


def add_file_flags(parser: argparse.ArgumentParser, *, has_own_rate_flag: bool = False) -> None:
    """Add the flags that `file_defaults` reads. Unless the command has its own, --rate is short for --file-rate."""
    group = parser.add_argument_group("text, MATLAB and HDF5 records")
    group.add_argument(
        "--file-rate",
        *(() if has_own_rate_flag else ("--rate",)),
        type=parsers.as_argument(parsers.number(0.001, 10**6)),
        metavar="HZ",
        help="the sampling rate of files that state none" + (" (--rate)" if has_own_rate_flag else ""),
    )
    group.add_argument("--file-unit", default="", metavar="UNIT", help="the unit of files that state none, such as uV")
    group.add_argument(
        "--file-leads",
        type=parsers.texts,
        default=(),
        metavar="A,B",
        help="the leads, in their order, of files that name none",
    )


def file_defaults(parsed: argparse.Namespace) -> FileDefaults:
    """Return what the flags say about the files. With no --file-rate, a command's own --rate stands in for it."""
    rate = parsed.file_rate or getattr(parsed, "rate", None)
    return FileDefaults(rate=rate, unit=parsed.file_unit.strip(), leads=parsed.file_leads)
