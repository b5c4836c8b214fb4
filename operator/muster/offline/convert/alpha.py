"""The settings of kube-scheduler's v1alpha1 and v1alpha2 configurations that later became plugins."""

from muster.api.faults import quoted
from muster.offline.files.fields import Fields, Json

_PROVIDERS = {"DefaultProvider": None, "ClusterAutoscalerProvider": "NodeResourcesMostAllocated"}
_SETTINGS = ("algorithmSource", "disablePreemption", "hardPodAffinitySymmetricWeight")
_OWN_PROFILE = ("schedulerName", "percentageOfNodesToScore", "plugins", "pluginConfig")

READ_IN_V1ALPHA1 = ("apiVersion", "kind", *_SETTINGS, *_OWN_PROFILE)


def names_a_policy(configuration: Fields) -> bool:
    return configuration.child("algorithmSource").has("policy")


def only_profile(configuration: Fields, of_policy: Json) -> Json:
    """A v1alpha1 configuration's one profile, on top of what its Policy says. Raises InvalidSpec."""
    written = {key: configuration.data[key] for key in _OWN_PROFILE if configuration.has(key)}
    profile = Fields(of_policy | written)
    profile.data["plugins"] = dict(of_policy.get("plugins", {}))
    profile.data["pluginConfig"] = [
        *configuration.get("pluginConfig", []),
        *of_policy.get("pluginConfig", []),
    ]
    for point in configuration.child("plugins").data:
        for side, refs in configuration.child("plugins", point).data.items():
            # Unreserve has since become part of Reserve.
            _extend(profile, "reserve" if point == "unreserve" else point, side, refs)

    source = configuration.child("algorithmSource")
    provider = source.get("provider", "DefaultProvider")
    if provider not in _PROVIDERS:
        raise source.fault("provider", f"must be {' or '.join(_PROVIDERS)}, not {quoted(provider)}")
    if scorer := _PROVIDERS[provider]:
        _extend(profile, "score", "disabled", [{"name": "NodeResourcesLeastAllocated"}])
        _extend(profile, "score", "enabled", [{"name": scorer}])
    weight = configuration.get("hardPodAffinitySymmetricWeight", 1)
    if weight != 1 and all(
        each.get("name", "") != "InterPodAffinity" for each in profile.children("pluginConfig")
    ):
        profile.data["pluginConfig"].append(
            {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": weight}}
        )
    return with_preemption_setting(configuration, profile.data)


def with_preemption_setting(configuration: Fields, profile: Json) -> Json:
    if configuration.get("disablePreemption", False):
        _extend(Fields(profile), "postFilter", "disabled", [{"name": "DefaultPreemption"}])
    return profile


def _extend(profile: Fields, point: str, side: str, refs: object) -> None:
    """What is no list is put there as it is, for the profile's own check to refuse."""
    sides = profile.made("plugins").made(point)
    present: list[object] = sides.get(side, [])
    if isinstance(refs, list):
        sides.data[side] = present + [ref for ref in refs if ref not in present]
    elif refs is not None:
        sides.data[side] = refs
