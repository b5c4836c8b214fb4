"""The `muster` program. It sees to signals first, since loading the rest takes a while."""

import os
import signal
import sys

from muster import termination


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        termination.exit_on_request()
    elif os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

    from muster.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
