from benchmarks.trace_manifests import manifests
from muster.offline.simulate.simulation import simulate
from tests.offline.scenes import scenario


def test_the_trace_keeps_its_times_or_fills_the_cluster(tmp_path):
    (tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu\nnode,32000,262144,1\n")
    (tmp_path / "pods.csv").write_text(
        "cpu_milli,memory_mib,num_gpu,creation_time,deletion_time,scheduled_time\n"
        "6000,12288,1,5,90,10\n"
        "6000,12288,1,20,50,\n"
    )

    def lives(fill):
        [run] = simulate(scenario(*manifests(tmp_path, fill))).runs
        return [(each.arrived, each.bound, each.ended) for each in run.pods]

    assert lives(fill=False) == [(5, 5, 85), (20, 85, 115)]
    assert lives(fill=True) == [(0, 0, None), (1, None, None)]
