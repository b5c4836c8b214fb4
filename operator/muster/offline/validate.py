"""Checks muster's objects, configuration files and pods' markers with the operator's code, offline."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, field_validator

from muster.api import volcano
from muster.api.configuration import CONFIGURATION_KIND, KubeSchedulerConfiguration
from muster.api.faults import Fault, FieldPath, InvalidSpec, parse, quoted, refuse, suggestion
from muster.api.model import Model
from muster.api.names import (
    COMMUNITY_GROUP,
    KUBE_SCHEDULER_NAME,
    PREFERRED_TOPOLOGY_ANNOTATION,
    QUEUE_LABEL,
    LabelKey,
    LabelValue,
    ObjectName,
)
from muster.api.podgroup import MAX_NAME_LENGTH, CommunityPodGroupSpec, PodGroupSpec
from muster.api.profile import ProfileSpec
from muster.api.teamqueue import TeamQueueSpec
from muster.errors import UserError
from muster.objects.dialects.annotations import READERS
from muster.objects.dialects.table import DIALECTS
from muster.offline.declarations import Declarations
from muster.offline.files.configfile import check_profiles, check_version, plugin_faults
from muster.offline.files.documents import Document, files_in, read_file
from muster.offline.files.embedded import embedded
from muster.offline.files.fields import Fields, without
from muster.offline.queue_sets import QueueSets
from muster.offline.workloads.markers import ignored_markers
from muster.offline.workloads.table import misspelt_kind, pod_templates

M = TypeVar("M", bound=Model)

_A_CONFIGURATION = re.compile(rf"""\bkind["']?\s*:\s*["']?{CONFIGURATION_KIND}\b""")


@dataclass
class Report:
    checked: Counter[str] = field(default_factory=Counter)
    """How many objects of each kind were checked."""
    faults: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


class _Metadata(Model):
    name: ObjectName
    namespace: LabelValue = ""
    labels: dict[LabelKey, LabelValue] = {}
    annotations: dict[LabelKey, str] = {}
    creation_timestamp: Any = None
    deletion_grace_period_seconds: Any = None
    deletion_timestamp: Any = None
    finalizers: Any = None
    generate_name: Any = None
    generation: Any = None
    managed_fields: Any = None
    owner_references: Any = None
    resource_version: Any = None
    self_link: Any = None
    uid: Any = None


class _GroupMetadata(_Metadata):
    @field_validator("name")
    @classmethod
    def _can_be_a_label_value(cls, name: str) -> str:
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(
                f"must be at most {MAX_NAME_LENGTH} characters, since pods carry it as a label value"
            )
        return name


class _Manifest(Model):
    api_version: Literal["scheduling.muster.dev/v1alpha1"]
    kind: Literal["SchedulingProfile", "PodGroup", "TeamQueue"]
    metadata: _Metadata
    spec: Any = None
    status: Any = None


class _Group(_Manifest):
    metadata: _GroupMetadata
    spec: Any = Field()


class _CommunityGroup(_Manifest):
    api_version: Literal["scheduling.x-k8s.io/v1alpha1"]  # type: ignore[assignment]


class _VolcanoGroup(_Manifest):
    api_version: Literal["scheduling.volcano.sh/v1beta1"]  # type: ignore[assignment]


def validate(paths: Iterable[str | Path]) -> Report:
    """Every fault in files, folders and `-`, each as `file:line: field: message`."""
    report = Report()
    claims: dict[str, Document] = {}
    declarations, queues = Declarations(), QueueSets()
    unheeded: list[tuple[str, str]] = []
    for document in _documents(paths, report.faults):
        check = _Check(document, claims)
        if check.run() or check.markers():
            report.checked[document.kind] += 1
            check.declare(declarations)
        queues.add(document, is_sound=not check.faults)
        unheeded += check.volcano_queue()
        check.faults.sort(key=lambda fault: document.line(fault.path))
        report.faults += map(document.describe, check.faults)
        report.notices += map(document.describe, check.notices)
    report.faults += (*declarations.faults(), *queues.faults())
    report.notices += (notice for name, notice in unheeded if name not in queues)
    return report


def _documents(paths: Iterable[str | Path], faults: list[str]) -> Iterator[Document]:
    """With the configurations that ConfigMaps hold. What cannot be read hides nothing else."""
    for path in files_in(paths):
        with _recorded(faults):
            for document in read_file(path):
                yield document
                if document.kind == "ConfigMap":
                    with _recorded(faults):
                        yield from embedded(document, _A_CONFIGURATION)


@contextmanager
def _recorded(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        faults.append(str(error))


def refuse_faults(document: Document) -> None:
    """Raises UserError for a profile, group, queue or configuration that `validate` would find fault with."""
    check = _Check(document, {})
    check.run()
    with document.blamed():
        refuse(check.faults)


def name_faults(name: str) -> list[Fault]:
    """What is wrong with it as the name of one of muster's objects."""
    try:
        parse(_Metadata, {"name": name}, ("metadata",))
    except InvalidSpec as error:
        return error.faults
    return []


@dataclass
class _Check:
    document: Document
    claims: dict[str, Document]
    """The first profile to claim each scheduler name."""
    faults: list[Fault] = field(default_factory=list)
    notices: list[Fault] = field(default_factory=list)

    def run(self) -> bool:
        """Returns False for an object that is none of muster's business."""
        kind, data = self.document.kind, self.document.data
        group = self.document.api_version.partition("/")[0]
        if kind == CONFIGURATION_KIND:
            self._configuration()
        elif kind == "SchedulingProfile":
            self._profile()
        elif kind == "TeamQueue" and ("muster" in group or "." not in group):
            self._parse(_Manifest, data)
            self._parse(TeamQueueSpec, self._spec(), ("spec",))
        elif kind == "PodGroup" and group == COMMUNITY_GROUP:
            self._parse(_CommunityGroup, data)
            self._foreign_spec(CommunityPodGroupSpec)
        elif kind == "PodGroup" and group == volcano.API_VERSION.partition("/")[0]:
            self._volcano_group()
        elif kind == "PodGroup" and ("muster" in group or "." not in group):
            self._parse(_Group, data)
            if data.get("spec") is not None:
                self._parse(PodGroupSpec, data["spec"], ("spec",))
        elif "muster" in group:
            self._parse(_Manifest, data)
        elif meant := misspelt_kind(self.document.api_version, kind):
            self.faults.append(
                Fault(("kind",), f"there is no {quoted(kind)} (did you mean {quoted(meant)}?)")
            )
        else:
            return False
        return True

    def markers(self) -> bool:
        """Checks a pod's or a workload's labels and annotations. True if they declare a gang or a queue."""
        try:
            for fault, is_mistake in ignored_markers(self.document.data).items():
                (self.faults if is_mistake else self.notices).append(fault)
            metadata = [way[-1].child("metadata") for way in pod_templates(self.document.data)]
            annotations = [each.child("annotations") for each in metadata]
            names_a_queue = any(each.child("labels").has(QUEUE_LABEL) for each in metadata)
        except InvalidSpec:
            return False  # It is no whole object, as a patch is not. The API server is the judge of that.
        declaring = [(each, key) for each in annotations for key in READERS if each.has(key)]
        for each, key in declaring:
            try:
                READERS[key](each.get(key, ""))
            except InvalidSpec as error:
                self.faults += error.faults
            except ValueError as error:
                self.faults += each.fault(key, str(error)).faults
        return bool(declaring) or names_a_queue or self.document.api_version.startswith("batch.volcano.sh/")

    def declare(self, declarations: Declarations) -> None:
        """Adds a sound object to the gangs that are judged whole, unless it is a patch without containers."""
        try:
            specs = [way[-1].child("spec") for way in pod_templates(self.document.data)]
            if not self.faults and all(each.has("containers") for each in specs):
                declarations.add(self.document)
        except InvalidSpec as error:
            self.faults += error.faults

    def volcano_queue(self) -> Iterator[tuple[str, str]]:
        """The queue that Volcano's PodGroup names, and the notice for when no TeamQueue has that name."""
        spec = self._spec()
        if (self.document.api_version, self.document.kind) == (volcano.API_VERSION, "PodGroup"):
            name = spec.get("queue") if isinstance(spec, dict) else None
            if isinstance(name, str) and name not in ("", "default"):
                why = "has no effect unless a TeamQueue has this name; `muster convert` makes them of Queues"
                yield name, self.document.describe(Fault(("spec", "queue"), why))

    def _spec(self) -> object:
        spec = self.document.data.get("spec")
        return {} if spec is None else spec

    def _parse(self, model: type[M], data: object, at: FieldPath = ()) -> M | None:
        """Records the faults, and returns what parses without the fields at fault, for further checks."""
        seen: set[FieldPath] = set()
        while True:
            try:
                return parse(model, without(data, seen))
            except InvalidSpec as error:
                new = [fault for fault in error.faults if fault.path not in seen]
                self.faults += (fault.under(*at) for fault in new)
                # Taking an entry out of a list would shift the paths of those after it.
                if not new or not all(fault.path and isinstance(fault.path[-1], str) for fault in new):
                    return None
                seen.update(fault.path for fault in new)

    def _foreign_spec(self, model: type[M]) -> M | None:
        """Another project may add fields, so only one that is like a known one is a fault."""
        data = self._spec()
        known = [each.alias or name for name, each in model.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            lacking = (each for each in known if isinstance(data, dict) and each not in data)
            if key not in known and (hint := suggestion(key, lacking)):
                self.faults.append(Fault(("spec", key), f"unknown field{hint}"))
        return self._parse(model, data, ("spec",))

    def _volcano_group(self) -> None:
        self._parse(_VolcanoGroup, self.document.data)
        spec = self._foreign_spec(volcano.PodGroupSpec)
        if spec is None or self.faults:
            return
        given = Fields(self.document.data).child("spec").data
        try:
            DIALECTS[volcano.API_VERSION].spec(given)
        except InvalidSpec as error:
            self.faults += error.faults
        unheeded = {
            "priorityClassName": (given.get("priorityClassName"), "a gang has the priority of its pods"),
            "networkTopology": (
                spec.network_topology and not self.faults,
                f"use the annotation {PREFERRED_TOPOLOGY_ANNOTATION}",
            ),
            "minTaskMember": (
                sum(spec.min_task_member.values()) > spec.min_member,
                "the minimums add up to more than minMember",
            ),
        }
        self.notices += (
            Fault(("spec", key), f"has no effect: {why}") for key, (is_set, why) in unheeded.items() if is_set
        )

    def _profile(self) -> None:
        manifest = self._parse(_Manifest, self.document.data)
        spec = self._parse(ProfileSpec, self._spec(), ("spec",))
        name = (spec and spec.scheduler_name) or (manifest and manifest.metadata.name) or ""
        if spec:
            self.faults += (fault.under("spec") for fault in plugin_faults(name, spec))
        path = ("spec", "schedulerName") if spec and spec.scheduler_name else ("metadata", "name")
        if name and (first := self.claims.setdefault(name, self.document)) is not self.document:
            message = (
                f"the scheduler name {quoted(name)} is already claimed by the profile at {first.where()}"
            )
            self.faults.append(Fault(path, message))
        if name == KUBE_SCHEDULER_NAME:
            self.notices.append(Fault(path, "is served only if muster runs with --replace-default-scheduler"))

    def _configuration(self) -> None:
        try:
            check_version(self.document)
            if configuration := self._parse(KubeSchedulerConfiguration, self.document.data):
                check_profiles(configuration)
        except InvalidSpec as error:
            self.faults += error.faults
