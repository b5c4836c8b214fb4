"""The kinds that muster reads or writes, and where the API server keeps them."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote

from muster.errors import UserError

_NEEDS_NO_QUOTING = re.compile(r"[a-z0-9][a-z0-9.-]*")


class TypeMeta(NamedTuple):
    """A kind as a manifest names it. `discovery` finds its Resource."""

    api_version: str
    kind: str

    def __str__(self) -> str:
        return f"the kind {self.kind} of {self.api_version}"


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool

    @cached_property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(
        self, namespace: str | None = None, name: str | None = None, subresource: str | None = None
    ) -> str:
        """The URL path of a collection or an object. A cluster-scoped kind ignores `namespace`."""
        path = _collection(self.api_version, namespace if self.namespaced else None, self.plural)
        if name is not None:
            path += f"/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path

    def __str__(self) -> str:
        """The name that kubectl and RBAC messages use."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


@lru_cache(maxsize=1024)
def _collection(api_version: str, namespace: str | None, plural: str) -> str:
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    return f"{root}/namespaces/{_segment(namespace)}/{plural}" if namespace else f"{root}/{plural}"


def _segment(name: str) -> str:
    if _NEEDS_NO_QUOTING.fullmatch(name):
        return name
    # These would address the collection or its parent: a DELETE must never get there by accident.
    if name in ("", ".", ".."):
        raise UserError(f"{name!r} is not the name of an object")
    return quote(name, safe="")


KNOWN: dict[TypeMeta, Resource] = {}
"""The kinds below, which need no discovery."""


def _known(api_version: str, plural: str, kind: str, *, namespaced: bool) -> Resource:
    group, _, version = api_version.rpartition("/")
    resource = KNOWN[TypeMeta(api_version, kind)] = Resource(group, version, plural, kind, namespaced)
    return resource


def for_kind(api_version: str, kind: str) -> Resource:
    """For muster's own kinds. One that a plugin names needs `discovery`."""
    try:
        return KNOWN[TypeMeta(api_version, kind)]
    except KeyError:
        raise UserError(f"muster does not know the kind {kind!r} of {api_version!r}") from None


PODS = _known("v1", "pods", "Pod", namespaced=True)
NODES = _known("v1", "nodes", "Node", namespaced=False)
NAMESPACES = _known("v1", "namespaces", "Namespace", namespaced=False)
SERVICES = _known("v1", "services", "Service", namespaced=True)
SERVICE_ACCOUNTS = _known("v1", "serviceaccounts", "ServiceAccount", namespaced=True)
CONFIG_MAPS = _known("v1", "configmaps", "ConfigMap", namespaced=True)
REPLICATION_CONTROLLERS = _known("v1", "replicationcontrollers", "ReplicationController", namespaced=True)
PERSISTENT_VOLUMES = _known("v1", "persistentvolumes", "PersistentVolume", namespaced=False)
PERSISTENT_VOLUME_CLAIMS = _known("v1", "persistentvolumeclaims", "PersistentVolumeClaim", namespaced=True)
REPLICA_SETS = _known("apps/v1", "replicasets", "ReplicaSet", namespaced=True)
STATEFUL_SETS = _known("apps/v1", "statefulsets", "StatefulSet", namespaced=True)
DEPLOYMENTS = _known("apps/v1", "deployments", "Deployment", namespaced=True)
DAEMON_SETS = _known("apps/v1", "daemonsets", "DaemonSet", namespaced=True)
JOBS = _known("batch/v1", "jobs", "Job", namespaced=True)
CRON_JOBS = _known("batch/v1", "cronjobs", "CronJob", namespaced=True)
POD_DISRUPTION_BUDGETS = _known("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget", namespaced=True)
PRIORITY_CLASSES = _known("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass", namespaced=False)
RUNTIME_CLASSES = _known("node.k8s.io/v1", "runtimeclasses", "RuntimeClass", namespaced=False)
STORAGE_CLASSES = _known("storage.k8s.io/v1", "storageclasses", "StorageClass", namespaced=False)
CSI_NODES = _known("storage.k8s.io/v1", "csinodes", "CSINode", namespaced=False)
CSI_DRIVERS = _known("storage.k8s.io/v1", "csidrivers", "CSIDriver", namespaced=False)
CSI_STORAGE_CAPACITIES = _known(
    "storage.k8s.io/v1", "csistoragecapacities", "CSIStorageCapacity", namespaced=True
)
VOLUME_ATTACHMENTS = _known("storage.k8s.io/v1", "volumeattachments", "VolumeAttachment", namespaced=False)
RESOURCE_CLAIMS = _known("resource.k8s.io/v1", "resourceclaims", "ResourceClaim", namespaced=True)
RESOURCE_CLAIM_TEMPLATES = _known(
    "resource.k8s.io/v1", "resourceclaimtemplates", "ResourceClaimTemplate", namespaced=True
)
RESOURCE_SLICES = _known("resource.k8s.io/v1", "resourceslices", "ResourceSlice", namespaced=False)
DEVICE_CLASSES = _known("resource.k8s.io/v1", "deviceclasses", "DeviceClass", namespaced=False)
# As 1.37, 1.36 and 1.34 serve them.
DEVICE_TAINT_RULES, BETA_DEVICE_TAINT_RULES, ALPHA_DEVICE_TAINT_RULES = (
    _known(f"resource.k8s.io/{version}", "devicetaintrules", "DeviceTaintRule", namespaced=False)
    for version in ("v1", "v1beta2", "v1alpha3")
)
EVENTS = _known("events.k8s.io/v1", "events", "Event", namespaced=True)
LEASES = _known("coordination.k8s.io/v1", "leases", "Lease", namespaced=True)
SCHEDULING_PROFILES = _known(
    "scheduling.muster.dev/v1alpha1", "schedulingprofiles", "SchedulingProfile", namespaced=False
)
POD_GROUPS = _known("scheduling.muster.dev/v1alpha1", "podgroups", "PodGroup", namespaced=True)
TEAM_QUEUES = _known("scheduling.muster.dev/v1alpha1", "teamqueues", "TeamQueue", namespaced=False)
BACKLOGS = _known("scheduling.muster.dev/v1alpha1", "backlogs", "Backlog", namespaced=True)
COMMUNITY_POD_GROUPS = _known("scheduling.x-k8s.io/v1alpha1", "podgroups", "PodGroup", namespaced=True)
VOLCANO_POD_GROUPS = _known("scheduling.volcano.sh/v1beta1", "podgroups", "PodGroup", namespaced=True)
CRDS = _known(
    "apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", namespaced=False
)
ROLES = _known("rbac.authorization.k8s.io/v1", "roles", "Role", namespaced=True)
ROLE_BINDINGS = _known("rbac.authorization.k8s.io/v1", "rolebindings", "RoleBinding", namespaced=True)
CLUSTER_ROLES = _known("rbac.authorization.k8s.io/v1", "clusterroles", "ClusterRole", namespaced=False)
CLUSTER_ROLE_BINDINGS = _known(
    "rbac.authorization.k8s.io/v1", "clusterrolebindings", "ClusterRoleBinding", namespaced=False
)
TOKEN_REVIEWS = _known("authentication.k8s.io/v1", "tokenreviews", "TokenReview", namespaced=False)
SUBJECT_ACCESS_REVIEWS = _known(
    "authorization.k8s.io/v1", "subjectaccessreviews", "SubjectAccessReview", namespaced=False
)
VALIDATING_ADMISSION_POLICIES = _known(
    "admissionregistration.k8s.io/v1",
    "validatingadmissionpolicies",
    "ValidatingAdmissionPolicy",
    namespaced=False,
)
VALIDATING_ADMISSION_POLICY_BINDINGS = _known(
    "admissionregistration.k8s.io/v1",
    "validatingadmissionpolicybindings",
    "ValidatingAdmissionPolicyBinding",
    namespaced=False,
)
FLOW_SCHEMAS = _known("flowcontrol.apiserver.k8s.io/v1", "flowschemas", "FlowSchema", namespaced=False)
