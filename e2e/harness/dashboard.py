"""A `muster dashboard` process."""

import re
import subprocess
import sys
from contextlib import contextmanager


def command(kubeconfig, port=0):
    return [sys.executable, "-m", "muster", "dashboard", "--port", str(port), "--kubeconfig", str(kubeconfig)]


@contextmanager
def dashboard(kubeconfig, port=0):
    """Yields its port once it serves."""
    with subprocess.Popen(command(kubeconfig, port), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
        finally:
            process.terminate()
    assert process.returncode == 0
