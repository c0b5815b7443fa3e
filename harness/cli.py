"""The command line. Heavy imports wait until the arguments are known to be good."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from nas1d.harness import prepare_arguments
from nas1d.harness.errors import HaltError, Interrupted
from nas1d.harness.launcher import start_launcher
from nas1d.harness.presets import PRESETS
from nas1d.harness.settings import OPTIONS, PRECISIONS, READING, flag, resolve_settings
from nas1d.harness.signals import signals_raise
from nas1d.harness.values import path, whole
from nas1d.strategies.errors import InputError
from nas1d.tui.text import printable, say

_BUILT_IN_DATA = "synthetic-ecg"
_DATA = "an .npz, CSV, Parquet, Excel or .ts file, a folder with a _TRAIN and _TEST pair, mitbih, ptbxl-bmi or ucr:NAME"
_SIDES = [f"{name}-{precision}" for name in ("kerastuner", "expert", "ours") for precision in PRECISIONS]


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if not given or (given[0].startswith("-") and given[0] not in ("-h", "--help", "--version")):
        given.insert(0, "run")
    parsed = _parser().parse_args(given)
    resumes = parsed.command is _run
    try:
        with signals_raise():
            return int(parsed.command(parsed))
    except InputError as error:
        say(f"error: {error}")
        return 2
    except BrokenPipeError:  # as `| head` leaves it
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (HaltError, OSError, MemoryError) as error:
        say(
            f"Stopped: {str(error) or 'out of memory'}"
            + ("\nOnce that is mended, the same command resumes." if resumes else "")
        )
        return 1
    except Interrupted as interruption:
        say("Interrupted." + (" The same command resumes." if resumes else ""))
        return 128 + interruption.signal_number


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("nas1d-bench"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nas1d-bench",
        description="Architecture search for 1D convolutional networks on ECGs and other signals.",
        epilog="With no command, it runs the quick study on synthetic ECGs.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    about = "Compare search strategies on your data. The same command again resumes."
    run = commands.add_parser("run", help=about, description=about, allow_abbrev=False)
    run.set_defaults(command=_run)
    run.add_argument("data", nargs="*", metavar="DATA", help=f"{_DATA} ({_BUILT_IN_DATA})")
    run.add_argument("--out", type=Path, metavar="DIR", help="the results folder (results/DATA-PRESET)")
    run.add_argument("--preset", metavar="|".join(PRESETS), help="the settings to start from (quick)")
    run.add_argument("--config", type=Path, metavar="FILE.toml", help="settings that override the preset")
    _add_settings(run, OPTIONS)

    about = "Show how data is read and split."
    inspect = commands.add_parser("inspect", help=about, description=about, allow_abbrev=False)
    inspect.set_defaults(command=_inspect)
    inspect.add_argument("data", metavar="DATA", help=_DATA)
    inspect.add_argument("--json", action="store_true", help="print JSON")
    _add_settings(inspect, [*READING, "split", "split_seed"])

    about = "Turn raw ECG records into rows: beats, windows or whole records."
    prepare = commands.add_parser("prepare", help=about, description=about, allow_abbrev=False)
    prepare.set_defaults(command=_prepare)
    prepare_arguments.add_arguments(prepare)

    about = "Run the contract suite on strategies, without training."
    check = commands.add_parser("check-strategy", help=about, description=about)
    check.set_defaults(command=_check_strategy)
    check.add_argument("strategies", metavar="A,B", help="package.module:Class, a built-in name, or a label")
    check.add_argument("--config", type=Path, metavar="FILE.toml", help="the file that defines labels and options")

    about = "Time the same training here, in KerasTuner and in stock Keras, on the CPU."
    speed = commands.add_parser("speed", help=about, description=about, allow_abbrev=False)
    speed.set_defaults(command=_speed)
    speed.add_argument("data", metavar="DATA", help=f"as for run, {_BUILT_IN_DATA}, synthetic-small or synthetic-long")
    speed.add_argument(
        "--sides",
        nargs="+",
        default=[],
        choices=_SIDES,
        metavar="SIDE",
        help=f"of {', '.join(_SIDES)} (the float32 ones, and ours at its default)",
    )
    speed.add_argument("--winner-only", action="store_true", help="make every network the paper's winner")
    for name, least, default, text in (
        ("seed", 0, 0, "draws the networks"),
        ("networks", 1, 24, "to train"),
        ("epochs", 2, 3, "for each"),
        ("rounds", 1, 3, "of all the sides"),
    ):
        speed.add_argument(f"--{name}", type=whole(least), default=default, metavar="N", help=f"{text} ({default})")
    return parser


def _add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Some settings' flags, and the two that say where else data is."""
    for name in names:
        option = OPTIONS[name]
        if option["metavar"]:
            parser.add_argument(flag(name), metavar=option["metavar"], help=option["help"])
        elif option["help"]:
            parser.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=option["help"])
    parser.add_argument("--test", type=path, metavar="FILE", help="test rows, in a file of their own")
    parser.add_argument("--from", type=path, dest="local_copy", metavar="DIR", help="a local copy of a named data set")


def _flags(parsed: argparse.Namespace) -> dict[str, object]:
    return {name: value for name, value in vars(parsed).items() if name in OPTIONS and value is not None}


def _prepare(parsed: argparse.Namespace) -> int:
    print(printable(prepare_arguments.run(parsed)))
    return 0


def _inspect(parsed: argparse.Namespace) -> int:
    _, settings = resolve_settings(None, None, _flags(parsed))
    from nas1d.bench.data.loading import load_dataset
    from nas1d.bench.data.splits import TooFewError, make_split, split_seed, split_unit
    from nas1d.tui.inspection import inspection_json, inspection_text

    dataset = load_dataset(parsed.data, settings.reading(parsed.test, parsed.local_copy))
    unit, split = split_unit(dataset, settings.split), None
    try:
        split = make_split(dataset, unit, split_seed(settings.split_seed, repeat=0))
    except TooFewError as error:
        say(f"It cannot be split. {error}")
    if parsed.json:
        print(json.dumps(inspection_json(dataset, split, unit), indent=2))
    else:
        print(printable("\n".join(inspection_text(dataset, split, unit))))
    return 0


def _run(parsed: argparse.Namespace) -> int:
    preset, settings = resolve_settings(parsed.preset, parsed.config, _flags(parsed))
    reading = settings.reading(parsed.test, parsed.local_copy)
    with start_launcher() as launcher:
        from nas1d.harness.coordinator import run_study
        from nas1d.tui.summary import summarise

        folder, all_well = run_study(parsed.data or [_BUILT_IN_DATA], reading, parsed.out, preset, settings, launcher)
    print(printable(summarise(folder)))
    return 0 if all_well else 1


def _speed(parsed: argparse.Namespace) -> int:
    from nas1d.harness.speed.comparison import compare_speed

    sides = list(dict.fromkeys(parsed.sides))
    print(
        printable(
            compare_speed(
                parsed.data, sides, parsed.seed, parsed.networks, parsed.winner_only, parsed.epochs, parsed.rounds
            )
        )
    )
    return 0


def _check_strategy(parsed: argparse.Namespace) -> int:
    _, settings = resolve_settings(None, parsed.config, {"strategies": parsed.strategies})
    all_well = True
    with start_launcher() as launcher:
        for spec in settings.strategies:
            for check, complaint in launcher.call("nas1d.harness.preflight:run_contract", spec).items():
                outcome = "ok" if complaint is None else f"FAILED: {complaint}"
                print(printable(f"{spec.label} {check.replace('_', ' ')}: {outcome}"), flush=True)
                all_well &= complaint is None
    return 0 if all_well else 1
