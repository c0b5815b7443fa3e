"""The program's entry."""

import signal
import sys


def start() -> int:
    # Until the command has its own handlers, Ctrl-C ends it without a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from nas1d.harness.cli import main

    return main()


if __name__ == "__main__":
    sys.exit(start())
