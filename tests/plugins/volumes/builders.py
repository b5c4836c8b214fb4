"""Manifests of storage, which the real API server accepts as they are."""

from tests.builders import HOSTNAME, given, manifest

DRIVER = "disk.example.com"
STORAGE_API = "storage.k8s.io/v1"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


def storage_class(name="local", provisioner=NO_PROVISIONER, mode="WaitForFirstConsumer", **fields):
    return manifest(
        STORAGE_API, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields
    )


def topologies(key, *values):
    return [{"matchLabelExpressions": [{"key": key, "values": list(values)}]}]


def affinity(key, *values, operator="In"):
    expression = given({"key": key, "operator": operator, "values": list(values) or None})
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}


def volume(
    name, on=None, size="10Gi", of="local", *, modes=("ReadWriteOnce",), labels=None, source=None, **spec
):
    """An available volume of the class `of`, which is local to the node `on` if that is given."""
    basics = {
        "capacity": {"storage": size},
        "accessModes": list(modes),
        "storageClassName": of,
        "nodeAffinity": on and affinity(HOSTNAME, on),
        **(source or {"csi": {"driver": DRIVER, "volumeHandle": name}}),
    }
    return manifest(
        "v1",
        "PersistentVolume",
        name,
        labels=labels,
        spec=given(basics) | spec,
        status={"phase": "Available"},
    )


def claim(
    name, size="10Gi", of="local", *, modes=("ReadWriteOnce",), namespace="default", annotations=None, **spec
):
    basics = {
        "accessModes": list(modes),
        "storageClassName": of,
        "resources": {"requests": {"storage": size}},
    }
    return manifest(
        "v1", "PersistentVolumeClaim", name, namespace, annotations=annotations, spec=basics | spec
    )


def bind(the_claim, the_volume):
    """Makes both look as the volume controller leaves them, and returns them."""
    metadata = the_claim["metadata"]
    metadata.setdefault("annotations", {})[BIND_COMPLETED] = "yes"
    the_claim["spec"]["volumeName"] = the_volume["metadata"]["name"]
    the_volume["spec"]["claimRef"] = given({key: metadata.get(key) for key in ("namespace", "name", "uid")})
    the_claim["status"], the_volume["status"] = {"phase": "Bound"}, {"phase": "Bound"}
    return the_claim, the_volume


def bound(name, on=None, *, modes=("ReadWriteOnce",), **fields):
    """A claim, and its volume of the same name."""
    return bind(claim(name, modes=modes), volume(name, on, modes=modes, **fields))


def using(*claims):
    """A pod's `volumes`."""
    return [
        {"name": f"v{index}", "persistentVolumeClaim": {"claimName": name}}
        for index, name in enumerate(claims)
    ]


def ephemeral(name="scratch", **fields):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim(name, **fields)["spec"]}}}


def ephemeral_claim(pod_name, pod_uid, name="scratch", **fields):
    made = claim(f"{pod_name}-{name}", **fields)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": pod_uid, "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def csi_node(name, limits, migrated=None):
    drivers = [
        given({"name": driver, "nodeID": name, "allocatable": None if count is None else {"count": count}})
        for driver, count in limits.items()
    ]
    annotations = migrated and {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
    return manifest(STORAGE_API, "CSINode", name, annotations=annotations, spec={"drivers": drivers})


def csi_driver(name=DRIVER, publishes_capacity=True):
    return manifest(STORAGE_API, "CSIDriver", name, spec={"storageCapacity": publishes_capacity})


def capacity(name, labels, size, of="fast", **fields):
    topology = None if labels is None else {"matchLabels": labels}
    fields = given({"storageClassName": of, "nodeTopology": topology, "capacity": size, **fields})
    return manifest(STORAGE_API, "CSIStorageCapacity", name, "default", **fields)


def attachment(volume_name, node_name, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return manifest(STORAGE_API, "VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)
