"""The command line. Heavy imports wait until the arguments are known to be good."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from nas1d.harness.errors import HaltError, Interrupted
from nas1d.harness.launcher import start_launcher
from nas1d.harness.presets import PRESETS
from nas1d.harness.settings import OPTIONS, PRECISIONS, flag, resolve_settings
from nas1d.harness.signals import signals_raise
from nas1d.harness.values import whole
from nas1d.strategies.errors import InputError
from nas1d.tui.text import printable, say

_BUILT_IN_DATA = "synthetic-ecg"
_SIDES = [f"{name}-{precision}" for name in ("kerastuner", "expert", "ours") for precision in PRECISIONS]


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    if not given or (given[0].startswith("-") and given[0] not in ("-h", "--help", "--version")):
        given.insert(0, "run")
    parsed = _parser().parse_args(given)
    try:
        with signals_raise():
            return int(parsed.command(parsed))
    except InputError as error:
        say(f"error: {error}")
        return 2
    except (HaltError, OSError) as error:
        say(f"Stopped: {error}\nOnce that is mended, the same command resumes.")
        return 1
    except Interrupted as interruption:
        say("Interrupted. The same command resumes.")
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
    run.add_argument("data", nargs="*", metavar="DATA", help=f".npz files ({_BUILT_IN_DATA}, which is built in)")
    run.add_argument("--out", type=Path, metavar="DIR", help="the results folder (results/DATA-PRESET)")
    run.add_argument("--preset", metavar="|".join(PRESETS), help="the settings to start from (quick)")
    run.add_argument("--config", type=Path, metavar="FILE.toml", help="settings that override the preset")
    for name, option in OPTIONS.items():
        if option["metavar"]:
            run.add_argument(flag(name), metavar=option["metavar"], help=option["help"])
        elif option["help"]:
            run.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=option["help"])

    about = "Run the contract suite on strategies, without training."
    check = commands.add_parser("check-strategy", help=about, description=about)
    check.set_defaults(command=_check_strategy)
    check.add_argument("strategies", metavar="A,B", help="package.module:Class, a built-in name, or a label")
    check.add_argument("--config", type=Path, metavar="FILE.toml", help="the file that defines labels and options")

    about = "Time the same training here, in KerasTuner and in stock Keras, on the CPU."
    speed = commands.add_parser("speed", help=about, description=about, allow_abbrev=False)
    speed.set_defaults(command=_speed)
    speed.add_argument(
        "data", metavar="DATA", help=f"an .npz file, {_BUILT_IN_DATA}, synthetic-small or synthetic-long"
    )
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


def _run(parsed: argparse.Namespace) -> int:
    flags = {name: value for name, value in vars(parsed).items() if name in OPTIONS and value is not None}
    preset, settings = resolve_settings(parsed.preset, parsed.config, flags)
    with start_launcher() as launcher:
        from nas1d.harness.coordinator import run_study
        from nas1d.tui.summary import summarise

        folder, all_well = run_study(parsed.data or [_BUILT_IN_DATA], parsed.out, preset, settings, launcher)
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
