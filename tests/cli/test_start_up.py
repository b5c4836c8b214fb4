"""What `muster run` loads before it schedules."""

import os
import subprocess
import sys

import pytest

from muster.kube.certificates import self_signed

PROBE = """
import sys
from muster.cli import run

run._import_aiohttp()
import muster.service.operator
from aiohttp import connector
from muster.kube.tls import tls_context

print(*(each.cert_store_stats()["x509"] for each in (connector._SSL_CONTEXT_VERIFIED, tls_context())))
print(*(name for name in ("lark", "re2", "muster.offline") if name in sys.modules))
"""


@pytest.mark.parametrize("has_plugins", [False, True])
def test_aiohttp_loads_the_systems_certificates_only_for_other_packages(has_plugins, tmp_path):
    (bundle := tmp_path / "bundle.pem").write_bytes(self_signed()[0])
    if has_plugins:
        (metadata := tmp_path / "extras-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text("[muster.plugins]\nExtra = extras:Extra\n")
    environment = os.environ | {"SSL_CERT_FILE": str(bundle), "PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True)
    assert output.splitlines() == [f"{int(has_plugins)} 1", ""]
