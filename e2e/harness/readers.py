"""Users who may read only some kinds."""

from e2e.harness.identity import request_token
from tests.builders import manifest

RBAC = "rbac.authorization.k8s.io"


def reader(cluster, *resources):
    """The kubeconfig of a new user who may list and watch these core resources, and nothing else."""
    name = "-".join(("reads", *resources))
    rules = [{"apiGroups": [""], "resources": resources, "verbs": ["list", "watch"]}]
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(
        manifest("v1", "ServiceAccount", name, "default"),
        manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules),
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, subjects=subjects, roleRef=role),
    )
    asking = ("auth", "can-i", "watch", resources[-1], "-A", f"--as=system:serviceaccount:default:{name}")
    cluster.wait(lambda: "yes" in cluster.kubectl(*asking, check=False).stdout)
    return cluster.plane.write_kubeconfig(name, cluster.run(request_token(cluster.client, name, "default")))
