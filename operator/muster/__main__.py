"""The `muster` program. It sees to signals first, since loading the rest takes a while."""

import gc
import os
import signal
import sys

from muster import termination

# Loading modules makes no garbage, and at Python's default a tenth of its time goes to looking for some.
_ALLOCATIONS_A_COLLECTION = 100_000


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        termination.exit_on_request()
    elif os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
    from muster.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
