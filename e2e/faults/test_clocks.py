"""muster's node has the wrong time."""

import time
from datetime import datetime

import pytest

from e2e.harness.drill import HIGH, gang, members, slots
from tests.builders import pod

SKEWED = """
import time
true_time = time.time
time.time = lambda: true_time() + {}
"""


@pytest.mark.parametrize("skew", [120, -120])
def test_a_gang_evicts_what_it_needs_and_writes_the_servers_time(cluster, kubelet, drill, tmp_path, skew):
    (tmp_path / "sitecustomize.py").write_text(SKEWED.format(skew))
    lingers = {"sandbox.muster.dev/shutdown-seconds": "2"}
    cluster.create(HIGH, *slots(12))
    cluster.create(*(pod(f"low-{n}", cpu="1", node=f"node-{n}", annotations=lingers) for n in range(12)))
    began = time.time()
    replica = drill.start("--leader-elect=true", env={"PYTHONPATH": str(tmp_path)})
    cluster.create(*gang("urgent", 4, priority_class="high"))
    cluster.wait_bound(*members("urgent", 4))
    assert len(drill.evicted()) == 4
    drill.check()

    assert "The local clock is" in replica.process.logs()
    written = [each["eventTime"] for each in cluster.events(reason="Preempted")]
    written += [each["lastTransitionTime"] for each in cluster.status("PodGroup", "urgent")["conditions"]]
    written.append(cluster.get("Lease", "muster", "muster-system")["spec"]["renewTime"])
    assert all(began - 2 < datetime.fromisoformat(each).timestamp() < time.time() + 2 for each in written)
