"""The flags that choose records and name their labels and subjects. `prepare` and `evaluate` share them."""

import argparse
import re
from functools import partial

from nas1d.bench.data.ecg.config import BMI_CLASS, TIME_UNITS, RecordSelection
from nas1d.bench.data.splitting.conditions import Condition
from nas1d.harness.cli.arguments import add_setting_flags
from nas1d.harness.config import parsers
from nas1d.harness.config.settings import Settings


def add_selection_flags(parser: argparse.ArgumentParser, *, with_features: bool = False) -> None:
    """Add the flags that `record_selection` reads. A command that is given a model takes its features from that."""
    _add_label_flags(parser, with_features)
    _add_timeline_flags(parser)
    _add_filter_flags(parser)


def record_selection(parsed: argparse.Namespace, settings: Settings) -> RecordSelection:
    """Return the records, labels and subjects that the flags ask for."""
    return RecordSelection(
        label=settings.label,
        group=settings.group,
        one_record_per_subject=parsed.one_record_per_subject,
        adults=parsed.adults,
        keep=tuple(parsed.keep or ()),
        exclude=tuple(parsed.exclude or ()),
        test_where=settings.test_where,
        positive=settings.positive or (),
        by=parsed.by,
        features=parsed.record_features,
        annotator=parsed.annotator,
        detect_peaks=parsed.detect_peaks,
        intervals=parsed.intervals,
        time_unit=parsed.time_unit,
        background=parsed.background,
        min_share=parsed.min_share,
    )


def _add_label_flags(parser: argparse.ArgumentParser, with_features: bool) -> None:
    group = parser.add_argument_group("labels and subjects", "COL is a column of the table, or a field of the records")
    group.add_argument(
        "--labels", type=parsers.path, metavar="TABLE", help="CSV, Excel or Parquet, with a row for each record"
    )
    group.add_argument("--record", metavar="COL", help="the table's column of file names")
    add_setting_flags(group, ["sheet", "ignore", "positive"])
    group.add_argument(
        "--by", type=parsers.texts, default=(), metavar="COL,COL", help="columns that name subgroups, for evaluate"
    )
    parser.set_defaults(record_features=())
    if with_features:
        group.add_argument(
            "--features",
            dest="record_features",
            type=parsers.texts,
            metavar="COL,COL",
            help="numbers to give the model beside the signal, such as age,sex",
        )

    label = group.add_mutually_exclusive_group()
    label.add_argument("--label", metavar="COL", help="what to predict")
    label.add_argument(
        "--bmi",
        dest="label",
        action="store_const",
        const=BMI_CLASS,
        help="predict adults' BMI class, from height and weight",
    )
    group.add_argument("--adults", action="store_true", help="treat records with no age as those of adults")

    subject = group.add_mutually_exclusive_group()
    subject.add_argument("--group", metavar="COL", help="each record's subject")
    subject.add_argument(
        "--one-record-per-subject", action="store_true", help="state that each record is from a different person"
    )


def _add_timeline_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("labels in time", "each beat or window has its own label")
    source = group.add_mutually_exclusive_group()
    source.add_argument(
        "--annotations",
        dest="annotator",
        type=parsers.as_argument(_extension),
        metavar="EXT",
        help="the extension of the records' WFDB annotation files, such as atr; --label is then beat, symbol or rhythm",
    )
    source.add_argument(
        "--intervals",
        type=parsers.path,
        metavar="TABLE",
        help="a table with a row for each labelled stretch, such as record,label,start_s,end_s",
    )
    group.add_argument(
        "--time-unit",
        choices=TIME_UNITS,
        metavar="UNIT",
        help="of its times, unless their columns' names say: s, ms, min, samples, elapsed (h:mm:ss) or clock",
    )
    group.add_argument(
        "--background", metavar="LABEL", help="the label of the time that no interval covers (it is dropped)"
    )
    group.add_argument(
        "--detect-peaks",
        action="store_true",
        help="cut at detected R-peaks, each labelled as the annotated beat within 150 ms",
    )
    group.add_argument(
        "--min-share",
        type=parsers.as_argument(parsers.number(0.5, 1)),
        metavar="SHARE",
        help="a window takes a label that covers this share of it, and is dropped if none does (1)",
    )


def _extension(text: object) -> str:
    """Parse the extension of a file's name, with its dot or without."""
    match = re.fullmatch(r"\.?([A-Za-z0-9][-\w]*)", str(text).strip(), re.ASCII)
    if not match:
        raise ValueError("expected the extension of the annotation files, such as atr")
    return match[1]


def _add_filter_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("which records")
    for name, verb in (("keep", "keep only"), ("exclude", "leave out")):
        group.add_argument(
            f"--{name}",
            type=parsers.as_argument(Condition.parse),
            action="append",
            metavar="COL=VALUES",
            help=f"{verb} records with one of these values",
        )
        group.add_argument(
            f"--{name}-words",
            dest=name,
            type=parsers.as_argument(partial(Condition.parse, by_words=True)),
            action="append",
            metavar="COL=WORDS",
            help=f"{verb} records with a word that starts with one of these",
        )
