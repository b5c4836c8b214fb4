from benchmarks.packing import PROFILES, allocated, arrivals


def test_pods_are_cut_short_or_topped_up_to_the_gpus():
    pods = [{"name": name, "num_gpu": "1"} for name in "abcd"]
    assert len({each["name"] for each in arrivals(pods, 3, seed=1)}) == 3
    topped_up = [each["name"] for each in arrivals(pods, 9, seed=1)]
    assert (len(topped_up), sorted(topped_up[:4])) == (9, list("abcd"))


def test_a_pod_gets_only_the_models_that_it_accepts(tmp_path):
    (tmp_path / "nodes.csv").write_text(
        "cpu_milli,memory_mib,gpu,model\n8000,8192,1,T4\n8000,8192,3,V100\n8000,8192,0,\n"
    )
    (tmp_path / "pods.csv").write_text("cpu_milli,memory_mib,num_gpu,gpu_spec\n1000,1024,1,T4|P100\n")
    assert allocated(tmp_path, "default", 1, ["muster", "gpu"], [PROFILES]) == [25, 25]
