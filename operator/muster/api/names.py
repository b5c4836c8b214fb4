"""The names that muster answers to, and the syntax of Kubernetes' own."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from muster.api.faults import quoted

GROUP = "scheduling.muster.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
COMMUNITY_GROUP = "scheduling.x-k8s.io"
COMMUNITY_API_VERSION = f"{COMMUNITY_GROUP}/v1alpha1"

DEFAULT_SCHEDULER_NAME = "muster"
KUBE_SCHEDULER_NAME = "default-scheduler"

POD_GROUP_LABEL = f"{COMMUNITY_GROUP}/pod-group"
MIN_MEMBER_ANNOTATION = f"{GROUP}/min-member"
REQUIRED_TOPOLOGY_ANNOTATION = f"{GROUP}/required-topology"
PREFERRED_TOPOLOGY_ANNOTATION = f"{GROUP}/preferred-topology"
GROUP_BY_ANNOTATION = f"{GROUP}/group-by"
SEGMENT_SIZE_ANNOTATION = f"{GROUP}/segment-size"
SEGMENT_TOPOLOGY_ANNOTATION = f"{GROUP}/segment-topology"
RESTART_BROKEN_ANNOTATION = f"{GROUP}/restart-broken-after-seconds"
MOVABLE_ANNOTATION = f"{GROUP}/movable"
QUEUE_LABEL = f"{GROUP}/queue"
QUEUE_ANNOTATION = f"{GROUP}/started-in"
STRENGTH_ANNOTATION = f"{GROUP}/reclaimed-by"
EXPECTED_RUNTIME_ANNOTATION = f"{GROUP}/expected-runtime-seconds"

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"


@dataclass(frozen=True)
class _Syntax:
    """A constraint on a string that is the same here and in a CRD's schema."""

    pattern: str
    max_length: int
    what: str

    def _check(self, text: str) -> str:
        if len(text) > self.max_length or not re.fullmatch(self.pattern, text):
            raise ValueError(f"{quoted(text)} is not {self.what}")
        return text

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        return {"type": "string", "pattern": f"^{self.pattern}$", "maxLength": self.max_length}


LabelKey = Annotated[
    str, _Syntax(f"({_SUBDOMAIN}/)?{_WORD}", 317, 'a qualified name, such as "name" or "example.com/name"')
]
LabelValue = Annotated[
    str, _Syntax(f"({_WORD})?", 63, 'a label value: up to 63 letters and digits, with "-", "_" or "." inside')
]
ObjectName = Annotated[
    str, _Syntax(_SUBDOMAIN, 253, 'a name: up to 253 small letters and digits, with "-" or "." inside')
]
