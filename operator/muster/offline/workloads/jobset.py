"""JobSet: Jobs, in groups of equal ones."""

from collections import Counter

from muster.api.faults import quoted, suggestion
from muster.offline.files.fields import Fields
from muster.offline.workloads.expansion import (
    Expansion,
    Made,
    Wait,
    append,
    count,
    marked,
    name_hash,
    place_exclusively,
    required,
)
from muster.offline.workloads.kubernetes import add_job

_PREFIX = "jobset.sigs.k8s.io/"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


def job_set(expansion: Expansion) -> None:
    if expansion.is_stopped(expansion.spec):
        return
    replicated = list(expansion.spec.children("replicatedJobs"))
    group_sizes: Counter[str] = Counter()
    for each in replicated:
        group_sizes[each.get("groupName", "default")] += count(each, "replicas")
    begun: Counter[str] = Counter()
    pods: dict[str, list[Made]] = {}
    for each in replicated:
        name, group, replicas = (
            required(each, "name"),
            each.get("groupName", "default"),
            count(each, "replicas"),
        )
        if name in pods:
            raise each.fault("name", f"{quoted(name)} is the name of an earlier replicated job")
        wait = _wait(expansion, each, pods)
        pods[name] = []
        for index in range(replicas):
            job_name = f"{expansion.name}-{name}-{index}"
            marks = {
                "jobset-name": expansion.name,
                "jobset-uid": expansion.metadata.data["uid"],
                "restart-attempt": 0,
                "replicatedjob-name": name,
                "replicatedjob-replicas": replicas,
                "job-index": index,
                "job-key": name_hash(expansion.metadata.data["namespace"], job_name),
                "global-replicas": group_sizes.total(),
                "job-global-index": begun.total(),
                "group-name": group,
                "group-replicas": group_sizes[group],
                "job-group-index": begun[group],
            }
            labels = {_PREFIX + key: str(value) for key, value in marks.items()}
            pods[name] += _add_job(expansion, job_name, each.child("template"), labels, wait)
            begun[group] += 1


def _wait(expansion: Expansion, replicated: Fields, earlier: dict[str, list[Made]]) -> Wait | None:
    names, field = [], "dependsOn"
    for dependency in replicated.children("dependsOn"):
        if (name := required(dependency, "name")) not in earlier:
            message = f"no earlier replicated job is named {quoted(name)}{suggestion(name, earlier)}"
            raise dependency.fault("name", message)
        names.append(name)
    if expansion.spec.child("startupPolicy").get("startupPolicyOrder", "") == "InOrder":
        names, field = list(earlier)[-1:], "startupPolicyOrder: InOrder"
    if not names:
        return None
    cause = f"has {field}, so it creates {replicated.data['name']} only after {' and '.join(names)}"
    return expansion.wait_for([pod for name in names for pod in earlier[name]], cause)


def _add_job(
    expansion: Expansion, name: str, written: Fields, labels: dict[str, str], wait: Wait | None
) -> list[Made]:
    given = expansion.metadata.string_map("annotations") | written.child("metadata").string_map("annotations")
    placement = {key: given[key] for key in (_EXCLUSIVE, _BY_NODE_SELECTOR) if key in given}
    template = marked(written, labels, labels | placement)
    spec = template.made("spec")
    spec.setdefault("completionMode", "Indexed")
    spec.data["suspend"] = False
    spec.data["template"] = marked(spec.child("template"), labels, labels | placement).data
    pod_spec = spec.child("template").made("spec")
    pod_spec.setdefault("restartPolicy", "OnFailure")
    if placement.keys() == {_EXCLUSIVE, _BY_NODE_SELECTOR}:
        selector = pod_spec.made("nodeSelector").data
        selector["alpha.jobset.sigs.k8s.io/namespaced-job"] = f"{expansion.metadata.data['namespace']}_{name}"
        taint = {"key": "alpha.jobset.sigs.k8s.io/no-schedule", "effect": "NoSchedule"}
        append(pod_spec, "tolerations", taint | {"operator": "Exists"})
    pods = add_job(expansion, name, template, wait)
    if placement.keys() == {_EXCLUSIVE}:
        # The webhook gives the others a node selector for the first pod's domain. Affinity says the same.
        cause = "has exclusive placement, so it creates a Job's other pods only when the first is bound"
        after_the_first = expansion.wait_for(pods[:1], cause)
        for pod in pods:
            place_exclusively(pod, _PREFIX + "job-key", placement[_EXCLUSIVE], across_namespaces=True)
        for pod in pods[1:]:
            pod.wait = after_the_first
    return pods
