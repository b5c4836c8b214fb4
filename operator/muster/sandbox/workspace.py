"""A private temporary directory and the processes that run in it. Neither outlives its owner."""

import codecs
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from muster.errors import UserError
from muster.sandbox import warden


class Process:
    """A child whose output goes to a file."""

    def __init__(self, name: str, popen: subprocess.Popen[bytes], log_path: Path) -> None:
        self.name = name
        self.pid = popen.pid
        self.log_path = log_path
        self._popen = popen

    @property
    def returncode(self) -> int | None:
        return self._popen.poll()

    @property
    def running(self) -> bool:
        return self.returncode is None

    def logs(self) -> str:
        """Up to the last whole character, since the process may be in the middle of one."""
        return codecs.getincrementaldecoder("utf-8")().decode(self.log_path.read_bytes())

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout: float = 30) -> int:
        return self._popen.wait(timeout)

    def terminate(self, timeout: float = 30) -> int:
        """Asks it to stop, and returns its exit code."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._popen.wait()

    def ensure_running(self) -> None:
        if not self.running:
            last_words = self.logs().strip().rpartition("\n")[2]
            raise UserError(f"{self.name} exited with code {self.returncode}: {last_words[:500]}")


class Workspace:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="muster-sandbox-"))
        self._processes: list[Process] = []
        self._serial = itertools.count(1)
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        """Starts a process in the warden's group, where a terminal's Ctrl-C does not reach it."""
        log_path = self.directory / f"{name}-{next(self._serial)}.log"
        with log_path.open("wb") as log:
            try:
                popen = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=cwd,
                    env={**os.environ, **(env or {})},
                    process_group=self._warden.pid,
                )
            except OSError as error:
                raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
        self._processes.append(Process(name, popen, log_path))
        return self._processes[-1]

    def close(self) -> None:
        """Kills rather than asks: the state that a graceful exit would save is about to be deleted."""
        while self._processes:
            self._processes.pop().kill()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._warden.communicate()
