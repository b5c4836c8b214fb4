"""A Permit plugin that keeps a gang waiting, or hangs. It is installed as any package's would be."""

import threading
from pathlib import Path

from muster.framework import PermitPlugin, wait
from tests.builders import profile

APPROVED = {"metadata": {"labels": {"approved": "true"}}}
PROFILE = profile("muster", plugins={"permit": {"enabled": [{"name": "Approval"}]}})


class Approval(PermitPlugin):
    def permit(self, state, pod, node_name):
        if "hang" in pod.labels:
            threading.Event().wait()
        return None if "approved" in pod.labels else wait(600)


def install(folder, plugin=Approval):
    """Returns the environment in which muster finds it."""
    package = folder / "approval-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: approval\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        f"[muster.plugins]\n{plugin.name} = {plugin.__module__}:{plugin.name}\n"
    )
    return {"PYTHONPATH": f"{folder}:{Path(__file__).parents[2]}"}
