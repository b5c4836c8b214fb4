"""A mix that looks like a company's cluster: full-size objects, Services, node pools and affinities."""

import uuid
from typing import Any

from benchmarks.scene import Replicas, Scene, manifest, node, node_name, pod
from muster.sandbox.nodes import HOSTNAME, ZONE, Manifest

POOLS = ("general", "general", "general", "memory", "batch")
REPLICAS = 10


def production(node_count: int, deployments: int) -> Scene:
    objects = [_pool_node(index) for index in range(node_count)]
    pods = []
    for app in range(deployments):
        copies = [_app_pod(app, app * REPLICAS + replica) for replica in range(REPLICAS)]
        objects += _owners(copies[0])
        pods += copies
    agent = pod(0, labels={"app": "agent"}, containers=[_container("agent", "agent", "50m", "128Mi")])
    return Scene(objects, pods, [Replicas("agent", agent, [node_name(i) for i in range(node_count)])])


def _image(name: str) -> str:
    return f"registry.example.com/platform/{name}:1.42.0"


def _pool_node(index: int) -> Manifest:
    pool = POOLS[index % len(POOLS)]
    result = node(index, "16", "128Gi" if pool == "memory" else "64Gi", pool=pool)
    result["metadata"]["labels"] |= {
        ZONE: f"zone-{index % 3}",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": f"{pool}-16",
        "topology.kubernetes.io/region": "region-1",
    }
    if pool != "general":
        result["spec"] = {"taints": [{"key": "pool", "value": pool, "effect": "NoSchedule"}]}
    result["status"]["images"] = [
        {"names": [_image(f"app-{(index + 25 * step) % 500}")], "sizeBytes": 300_000_000}
        for step in range(20)
    ]
    return result


def _container(name: str, image: str, cpu: str, memory: str) -> dict[str, Any]:
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    return {
        "name": name,
        "image": _image(image),
        "args": ["--listen=:8080", "--config=/etc/app/config.yaml", "--log-format=json"],
        "env": [{"name": f"SETTING_{i}", "value": f"https://service-{i}.example.com"} for i in range(15)],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
        "livenessProbe": probe,
        "readinessProbe": probe,
        "securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}},
    }


def _app_pod(app: int, index: int) -> Manifest:
    name, pool = f"app-{app}", POOLS[app % len(POOLS)]
    main = _container("main", name, f"{100 + 50 * (app % 19)}m", f"{256 * (1 + app % 7)}Mi")
    main["volumeMounts"] = [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}]
    in_pool = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}]
    }
    affinity: dict[str, Any] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": in_pool}}
    apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}}
    if app % 7 == 0:
        affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    elif app % 7 == 1:
        preferred = [{"weight": 100, "podAffinityTerm": apart}]
        affinity["podAntiAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
    result = pod(
        index,
        labels={
            "app": name,
            "team": f"team-{app % 40}",
            "version": "1.42.0",
            "pod-template-hash": "6d4cf56db",
        },
        containers=[main, _container("proxy", "proxy", "50m", "64Mi")],
        volumes=[{"name": "config", "configMap": {"name": name}}, {"name": "tmp", "emptyDir": {}}],
        tolerations=[{"key": "pool", "value": pool, "effect": "NoSchedule"}],
        affinity=affinity,
    )
    # No garbage collector runs, and schedulers look an owner up by name, so its UID can be made up.
    uid = str(uuid.UUID(int=app + 1))
    result["metadata"] |= {
        "annotations": {"prometheus.io/scrape": "true", "checksum/config": f"{app:064x}"},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": True}
        ],
    }
    return result


def _owners(model: Manifest) -> list[Manifest]:
    labels = model["metadata"]["labels"]
    name = labels["app"]
    template = {"metadata": {"labels": labels}, "spec": model["spec"]}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}, "template": template}
    return [
        manifest("apps/v1", "Deployment", name, spec=spec),
        manifest("apps/v1", "ReplicaSet", name, spec=spec),
        manifest("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"port": 8080}]}),
    ]
