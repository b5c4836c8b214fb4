"""Plain manifests for tests. Each is a fresh dict that the real API server accepts as it is."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
RACK = "example.com/rack"
GPU = "nvidia.com/gpu"
GROUP = "scheduling.x-k8s.io/pod-group"
MUSTER_API = "scheduling.muster.dev/v1alpha1"


def given(fields):
    """`fields` without those that are None."""
    return {key: value for key, value in fields.items() if value is not None}


def manifest(api_version, kind, name, namespace=None, labels=None, annotations=None, **fields):
    """Any object. The extra keywords are its top-level fields."""
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": given(metadata), **fields}


def node(
    name,
    cpu="4",
    memory="16Gi",
    gpus=0,
    pods=110,
    labels=None,
    taints=None,
    zone=None,
    rack=None,
    *,
    resources=None,
    images=None,
    **spec,
):
    """A ready node. `resources` adds to what is allocatable; `images` maps a name to its size in bytes."""
    amounts = given({"cpu": cpu, "memory": memory, "pods": pods, GPU: gpus or None}) | (resources or {})
    allocatable = {resource: str(amount) for resource, amount in amounts.items()}
    status = {
        "allocatable": allocatable,
        "capacity": dict(allocatable),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    if images:
        status["images"] = [{"names": [image], "sizeBytes": size} for image, size in images.items()]
    labels = given({HOSTNAME: name, ZONE: zone, RACK: rack}) | (labels or {})
    return manifest("v1", "Node", name, labels=labels, spec=given({"taints": taints}) | spec, status=status)


def container(name="main", cpu=None, memory=None, gpus=0, *, requests=None, **fields):
    """A container. Extended resources get the equal limit that the API server insists on."""
    amounts = given({"cpu": cpu, "memory": memory, GPU: gpus or None}) | (requests or {})
    wanted = {resource: str(amount) for resource, amount in amounts.items()}
    limits = {key: amount for key, amount in wanted.items() if "/" in key or key.startswith("hugepages-")}
    resources = given({"requests": wanted or None, "limits": limits or None})
    return {"name": name, "image": "registry.k8s.io/pause:3.10", "resources": resources, **fields}


def pod(
    name,
    cpu=None,
    memory=None,
    gpus=0,
    *,
    namespace="default",
    labels=None,
    annotations=None,
    group=None,
    scheduler="muster",
    node=None,
    priority_class=None,
    requests=None,
    host_ports=(),
    **spec,
):
    """A pod of one container. The extra keywords are fields of its spec, in camelCase."""
    main = container("main", cpu, memory, gpus, requests=requests)
    if host_ports:
        main["ports"] = [{"containerPort": port, "hostPort": port, "protocol": "TCP"} for port in host_ports]
    basics = {"schedulerName": scheduler, "nodeName": node, "priorityClassName": priority_class}
    labels = given({GROUP: group}) | (labels or {})
    spec = {"containers": [main], **given(basics), **spec}
    return manifest("v1", "Pod", name, namespace, labels or None, annotations, spec=spec)


def pod_group(name, min_member, *, namespace="default", **spec):
    return manifest(MUSTER_API, "PodGroup", name, namespace, spec={"minMember": min_member, **spec})


def profile(name, **spec):
    return manifest(MUSTER_API, "SchedulingProfile", name, spec=spec)


def team_queue(name, guaranteed=None, limit=None, **spec):
    """A TeamQueue that counts GPUs, and is open to the namespace of its own name."""
    resources = [given({"name": GPU, "guaranteed": guaranteed, "limit": limit})]
    return manifest(MUSTER_API, "TeamQueue", name, spec={"namespaces": [name], "resources": resources} | spec)


def priority_class(name, value, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def template(model, labels=None, **spec):
    """The pod `model` as a controller's template, with more labels and defaults for its spec."""
    metadata = model["metadata"]
    labels = metadata.get("labels", {}) | (labels or {})
    metadata = given({"labels": labels or None, "annotations": metadata.get("annotations")})
    return {"metadata": metadata, "spec": spec | model["spec"]}


def job(name, size, model=None, **spec):
    """An Indexed Job that runs `size` copies of the pod `model` at once, in that pod's namespace."""
    model = model or pod(name)
    basics = {
        "completionMode": "Indexed",
        "completions": size,
        "parallelism": size,
        "template": template(model, restartPolicy="Never"),
    }
    return manifest("batch/v1", "Job", name, model["metadata"]["namespace"], spec=basics | spec)


def deployment(name, replicas, model=None, **spec):
    """A Deployment of the pod `model`, whose copies are labelled `app: name`."""
    model = model or pod(name)
    basics = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": template(model, {"app": name}),
    }
    return manifest("apps/v1", "Deployment", name, model["metadata"]["namespace"], spec=basics | spec)


def stateful_set(name, replicas, model=None, **spec):
    return deployment(name, replicas, model, serviceName=name, **spec) | {"kind": "StatefulSet"}
