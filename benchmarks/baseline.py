"""Another installation of muster, to race the working tree against."""

import os
import subprocess
from pathlib import Path

from muster.errors import UserError

# It must import its own code, not this tree's, and keep bytecode as an installed copy does.
ENVIRONMENT = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}


def prepare(executable: Path) -> None:
    """Check that it is a muster, and have it compile what `muster run` imports, so that no run pays that."""

    def output_of(*arguments: str) -> bytes:
        try:
            command = [str(executable), *arguments]
            return subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True).stdout
        except OSError as error:
            raise UserError(f"--baseline: cannot run {executable}: {error.strerror}") from None

    if not output_of("--version").startswith(b"muster "):
        raise UserError(f"--baseline: {executable} is not a muster; give one such as OTHER/.venv/bin/muster")
    output_of("run", f"--kubeconfig={executable / 'absent'}")
