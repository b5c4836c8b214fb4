"""A process that outlives its parent just long enough to clean up after it.

It leads the process group of a workspace, and its standard input is a pipe that only the parent holds.
The kernel closes that pipe however the parent ends, `kill -9` included. It is run as a script, with
nothing but the standard library.
"""

import os
import shutil
import signal
import sys
import time


def guard(directory: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()

    # The group's leader dies with the group, so a child that has left it does the work.
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    # A dying process can still add a file while the directory is being emptied.
    for _ in range(50):
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.lexists(directory):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    guard(sys.argv[1])
