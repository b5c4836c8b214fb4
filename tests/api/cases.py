"""Specs that the models and the CRDs must agree on. e2e/test_crds.py puts them to the real API server."""


def role(name, minimum=1, **selector):
    return {"name": name, "minMember": minimum, "selector": selector}


def group(**fields):
    return {"minMember": 4, **fields}


def with_expression(operator, **fields):
    return group(roles=[role("a", matchExpressions=[{"key": "role", "operator": operator, **fields}])])


def with_extender(**fields):
    return {"extenders": [{"urlPrefix": "https://extender.example.com", **fields}]}


GOOD_GROUPS = [
    {"minMember": 1},
    group(minResources={"cpu": "1.5", "memory": "64Gi", "nvidia.com/gpu": 8, "pods": "1e3"}),
    group(scheduleTimeoutSeconds=0, topology={"required": "zone", "preferred": ["example.com/rack"]}),
    group(roles=[role("a", 1, matchLabels={"role": "a"}), role("b", 3)]),
    with_expression("In", values=["a", ""]),
    with_expression("Exists"),
]

# Each with the field at fault.
BAD_GROUPS = [
    ({}, "minMember"),
    ({"minMember": 0}, "minMember"),
    ({"minMember": "4"}, "minMember"),
    ({"minMember": 100_001}, "minMember"),
    (group(minResource={}), "minResource"),
    (group(minResources={"cpu": "lots"}), "cpu"),
    (group(minResources={"cpu": "-1"}), "cpu"),
    (group(minResources={"cpu": -1}), "cpu"),
    (group(minResources={"cpu": 0.5}), "cpu"),
    (group(minResources={"memory": "1GB"}), "memory"),
    (group(minResources={"cpu": "1e1000000"}), "cpu"),
    (group(scheduleTimeoutSeconds=-1), "scheduleTimeoutSeconds"),
    (group(roles=[role("a"), role("a")]), "roles[1]"),
    (group(roles=[role("a", 3), role("b", 2)]), "roles"),
    (group(roles=[role("a", 0)]), "minMember"),
    (group(roles=[{"name": "a", "minMember": 1}]), "selector"),
    (group(roles=[role("a", matchLabels={"role": "two words"})]), "role"),
    ({"minMember": 65, "roles": [role(f"r{number}") for number in range(65)]}, "roles"),
    (with_expression("In"), "matchExpressions[0]"),
    (with_expression("Exists", values=["a"]), "matchExpressions[0]"),
    (with_expression("Equals", values=["a"]), "operator"),
    (group(topology={"required": "not a key"}), "required"),
    (group(topology={"preferred": "example.com/rack"}), "preferred"),
]

GOOD_PROFILES = [
    {},
    {"schedulerName": "GPU_packer", "percentageOfNodesToScore": 0},
    {
        "plugins": {
            "bind": {},
            "score": {"disabled": [{"name": "*"}], "enabled": [{"name": "A", "weight": 0}]},
        }
    },
    {"pluginConfig": [{"name": "A", "args": {"anything": {"at": ["all"]}}}]},
    with_extender(prioritizeVerb="score", weight=2, httpTimeout="1m30s", enableHTTPS=True),
    with_extender(tlsConfig={"keyFile": "tls.key", "caData": "aGk="}, managedResources=[{"name": "a.io/b"}]),
]

BAD_PROFILES = [
    ({"plugin": {}}, "plugin"),
    ({"schedulerName": "two words"}, "schedulerName"),
    ({"percentageOfNodesToScore": 101}, "percentageOfNodesToScore"),
    ({"plugins": {"scoring": {}}}, "scoring"),
    ({"plugins": {"score": {"enabled": ["ImageLocality"]}}}, "enabled[0]"),
    ({"plugins": {"score": {"enabled": [{"name": "A", "weight": -1}]}}}, "weight"),
    ({"pluginConfig": [{"args": {}}]}, "name"),
    (with_extender(urlPrefix="extender.example.com"), "urlPrefix"),
    (with_extender(prioritizeVerb="score"), "weight"),
    (with_extender(httpTimeout="30"), "httpTimeout"),
    (with_extender(tlsConfig={"keyData": "aGk="}), "keyData"),
    (with_extender(tlsConfig={"caData": "not base64!"}), "caData"),
]
