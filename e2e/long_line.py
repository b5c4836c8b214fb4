"""10,000 pods wait in 100 namespaces, and nothing changes. Too slow for `make test`."""

import os
import re
import time
from pathlib import Path

import pytest

from tests.builders import manifest, node, pod

NAMESPACES, PODS_IN_EACH = 100, 100
QUIET_SECONDS = 65
"""Long enough for muster to list the Backlogs again."""
WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(?:backlogs|pods|events)"'
    r'.*verb="(?:POST|PUT|PATCH|DELETE)".* (\S+)$',
    re.MULTILINE,
)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.timeout(1800)
def test_muster_writes_nothing_and_all_but_sleeps(cluster, start_muster, capsys):
    def writes():
        return sum(map(float, WRITES.findall(cluster.request("GET", "/metrics").decode())))

    def has_settled():
        before = writes()
        time.sleep(10)
        totals = [each["status"]["total"] for each in cluster.list("Backlog")] if writes() == before else []
        return totals == [PODS_IN_EACH] * NAMESPACES

    teams = [f"team-{index}" for index in range(NAMESPACES)]
    cluster.create_many([node("n", gpus=1), *(manifest("v1", "Namespace", each) for each in teams)])
    cluster.create_many(pod(f"p{n}", gpus=2, namespace=each) for each in teams for n in range(PODS_IN_EACH))
    process = start_muster()
    cluster.wait(has_settled, timeout=900)

    written, spent = writes(), cpu_seconds(process)
    time.sleep(QUIET_SECONDS)
    written, spent = writes() - written, cpu_seconds(process) - spent
    with capsys.disabled():
        print(f"\nIn {QUIET_SECONDS} s: {written:.0f} writes, and {spent:.2f} s of CPU")
    assert written == 0
    assert spent < 0.02 * QUIET_SECONDS
